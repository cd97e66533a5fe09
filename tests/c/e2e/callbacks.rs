//! Shell commands that answer the callbacks of `ninf call`.

use support::*;

const ASKER: &str = r#"Module asker;
Define twice(IN int n, INOUT double x[n], OUT int *flag,
             f(IN double v[n], OUT double w[n], INOUT int *state, INOUT string *word))
{
    double *w = calloc(n, sizeof *w);
    char *word = "caf\xe9";
    *flag = 5;
    for (int round = 0; round < 2; round++) {
        f(x, w, flag, &word);
        memcpy(x, w, n * sizeof *w);
    }
    *flag += 100 * (int)strlen(word);
}
Define corner(OUT int *found, g(OUT int m[2][3])) { int m[2][3]; g(m[0]); *found = m[1][0]; }
Define large(IN int n, OUT int *last, h(INOUT int v[n]))
{
    int *v = calloc(n, sizeof *v);
    v[n - 1] = 9;
    h(v);
    *last = v[n - 1];
}
"#;

fn asker() -> Project {
    Project::built("asker.idl", ASKER, "ninf build asker.idl")
}

#[test]
fn a_command_answers_each_callback() {
    let asker = asker();
    let call = |words: &str| asker.run(&format!("ninf call asker {words}"));
    asker.write("f.sh", r#"cat >>asked; echo '{"w": [0.1, "NaN"]}'"#);
    assert_eq!(
        call("twice x=[1,2] f='sh f.sh'"),
        "{\"x\": [0.1, \"NaN\"], \"flag\": 405}\n"
    );
    assert_eq!(
        asker.read("asked"),
        "{\"v\": [1.0, 2.0], \"state\": 5, \"word\": \"caf\u{fffd}\"}\n\
         {\"v\": [0.1, \"NaN\"], \"state\": 5, \"word\": \"caf\u{fffd}\"}\n"
    );
    asker.write("f.json", r#"{"w": 3, "state": -1, "word": "ab"}"#);
    assert_eq!(
        call("twice x=[1] f='cat f.json'"),
        "{\"x\": [3.0], \"flag\": 199}\n"
    );
    for m in ["[[1, 2, 3], [4, 5, 6]]", "[1, 2, 3, 4, 5, 6]"] {
        asker.write("g.json", format!(r#"{{"m": {m}}}"#));
        assert_eq!(call("corner g='cat g.json'"), "{\"found\": 4}\n");
    }
    // The values fill both pipes, whether the command streams them or never reads them.
    assert_eq!(call("large n=200000 h='tr 9 8'"), "{\"last\": 8}\n");
    assert_eq!(call("large n=200000 h=true"), "{\"last\": 9}\n");
}

#[test]
fn a_wrong_answer_fails_the_call() {
    let asker = asker();
    for (printed, expected) in [
        ("", r#"printed no `m`; it should print {"m": ...}"#),
        ("hello", "printed `hello`, but it is not JSON"),
        ("[1]", "it is not a JSON object"),
        (r#"{"m": [1,2,3,4,5,6], "k": 1}"#, "`k`, which is not one"),
        (r#"{"m": [1, 2]}"#, "the shape [2, 3], but got [2]"),
        (r#"{"m": [[1,2],[3,4],[5,6]]}"#, "but got [3, 2]"),
        (r#"{"m": [1,2,3,4,5,6.5]}"#, "6.5 does not fit int"),
    ] {
        asker.write("g.json", printed);
        let error = asker.refuse("ninf call asker corner g='cat g.json'");
        says(&error, &["the callback `g`"]);
        assert!(error.contains(expected), "{printed}: {error}");
    }
    let error = asker.refuse("ninf call asker corner g='echo oh no >&2; exit 3'");
    assert!(error.starts_with("oh no\n"), "{error}");
    says(&error, &["ended with exit status: 3"]);
    asker.refuses("ninf call asker corner", &["as in `g='python3 g.py'`"]);
}
