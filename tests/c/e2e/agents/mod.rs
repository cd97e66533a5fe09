//! Detached runs, named agents and those of big pools. An agent ends when its test's folder is removed.

mod clusters;
mod detached;
mod members;
mod named;

use serde_json::Value;
use support::*;

/// `f` notes each of its runs in the file `$RUNS`, and waits while the file `$HOLD` exists if `k` is
/// at least `$HELD`. The others have a kind of parameter each.
const IDL: &str = r#"Module m;
Globals {
    #include <unistd.h>
    static int calls;
}
Define f(IN int k, OUT double *y) Isolate "no" {
    char *runs = getenv("RUNS"), *hold = getenv("HOLD"), *held = getenv("HELD"), *nap = getenv("NAP");
    if (runs) {
        FILE *file = fopen(runs, "a");
        fprintf(file, "%d %d\n", k, getpid());
        fclose(file);
    }
    while (hold && k >= atoi(held) && access(hold, F_OK) == 0) usleep(5000);
    if (nap) usleep(atoi(nap));
    *y = k * 0.37;
}
Define mixed(IN int n, IN double a[n][2], INOUT double b(2, n), OUT int *count, OUT int big[count <= n],
             IN string word, OUT string *twice, OUT int *random) {
    *count = 0;
    for (int i = 0; i < n; i++) {
        b[2 * i] += a[2 * i + 1];
        if (a[2 * i] > 1) big[(*count)++] = i;
    }
    *twice = malloc(2 * strlen(word) + 1);
    sprintf(*twice, "%s%s", word, word);
    *random = rand();
    if (n == 1) abort();
}
Define copy(IN filename from, IN int times, OUT filename to) {
    char text[99] = "";
    FILE *out = fopen(to, "w");
    fgets(text, 99, fopen(from, "r"));
    while (times--) fputs(text, out);
    fclose(out);
    printf("copied\n");
}
Define odd(IN int n, INOUT double v[2:1,2,1][n:1,n,2]) Shrink "yes" { for (int i = 1; i < n; i += 2) v[n + i] += 100; }
Define append(INOUT filename text) { fputs("more\n", fopen(text, "a")); fflush(NULL); }
Define count(OUT int *n) { *n = ++calls; }
Define asks(IN int k, OUT double *y, back(IN int *k, OUT double x[2])) {
    double x[2];
    back(&k, x);
    *y = x[0] - x[1];
}
DefClass total {
    DefState { double sum; }
    DefMethod add(IN double x, OUT double *now) { *now = sum += x; }
    DefMethod _save(OUT double *state) { *state = sum; }
    DefMethod _restore(IN double state) { sum = state; }
}
"#;

fn project() -> Project {
    Project::built("m.idl", IDL, "ninf build m.idl")
}

/// Waits until the status of a run or an agent is as wanted, and gives it.
#[track_caller]
fn status_when(project: &Project, id: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
    let mut status = Value::Null;
    eventually(|| {
        status = project.json(&format!("ninf status --json {id}"));
        is_wanted(&status)
    });
    status
}

/// The tasks that `f` has run, each with its worker's process, in the order of their starts.
fn runs(folder: &Folder) -> Vec<(usize, String)> {
    let text = std::fs::read_to_string(folder.path("runs")).unwrap_or_default();
    let read = |line: &str| {
        line.strip_suffix('\n')?
            .split_once(' ')
            .map(|it| (it.0.parse().unwrap(), it.1.to_owned()))
    };
    text.split_inclusive('\n').filter_map(read).collect()
}
