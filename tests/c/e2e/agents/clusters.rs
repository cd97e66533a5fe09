//! Agents on the testbed's Slurm, through two login hosts that share a home.

use std::collections::HashSet;
use std::time::Duration;

use support::*;

use super::{project, runs, status_when};

/// A project whose site `far` is Slurm behind this login host. Its jobs have the comment `tag`.
fn on_cluster(host: &str, tag: &str, lines: &str) -> Project {
    let project = project();
    let site = format!(
        "url = 'slurm+ssh://{host}'\ndirectives = ['--comment={tag}']\nstatus_interval = '1s'\n{lines}"
    );
    let variables = format!(
        "RUNS = '{}'\nHOLD = '{}'",
        project.at("runs"),
        project.at("hold")
    );
    project.write(
        "ninf.toml",
        format!(
            "[sites.far]\n{site}\nenvironment = {{ {}, HELD = 10 }}\n",
            variables.replace('\n', ", ")
        ),
    );
    project
}

fn queue(project: &Project, tag: &str) -> Vec<String> {
    let all =
        project.run("SLURM_CONF=$TESTBED_FAR_SLURM_CONF ip netns exec open squeue --noheader --format '%A %k %j %Z'");
    all.lines()
        .filter(|it| it.contains(tag))
        .map(Into::into)
        .collect()
}

/// The processes that have been started for a run, by its name in their variables.
fn processes_of(name: &str) -> Vec<u32> {
    let has = |pid: &u32, file| {
        std::fs::read(format!("/proc/{pid}/{file}"))
            .is_ok_and(|it| String::from_utf8_lossy(&it).contains(name))
    };
    all_processes()
        .filter(|it| has(it, "environ") || has(it, "cmdline"))
        .collect()
}

/// `$AGENT_WALLTIME`, in seconds, lets Slurm's own limit end the jobs, which is a minute at least.
#[test]
#[ignore = "needs sshd and Slurm"]
fn ten_thousand_rows_finish_without_their_client_whatever_is_killed() {
    let walltime: u32 = std::env::var("AGENT_WALLTIME").map_or(8, |it| it.parse().unwrap());
    let project = on_cluster("front1", "marathon", &format!("walltime = '{walltime}s'"));
    let nap = format!("NAP = {}, HELD", walltime * 4 * 250);
    project.write("ninf.toml", project.read("ninf.toml").replace("HELD", &nap));
    let id = project.run(
        "(echo k; seq 0 9999) >in.csv; ninf map ./m f --params in.csv --out serial.csv
         ninf map ./m f --params in.csv --on far -n 4 --retries 20 --detach",
    );
    let name = id.trim().strip_suffix("@front1").unwrap();
    // The client is cut off from its login node from here on.
    project.run("nft 'add table inet laptop; add chain inet laptop out { type filter hook output priority 0; }; add rule inet laptop out tcp dport 2216 drop'");
    project.refuse("ssh -o ConnectTimeout=1 front1 true");
    // Another machine watches through the other login node, with a home and a cache of its own.
    let (other, id) = (Project::new(), format!("{name}@front2"));
    let (mut logged, mut killed) = (Vec::new(), HashSet::new());
    for round in 1..=3 {
        for _ in 0..if round == 1 { 4 } else { 3 } {
            let before = runs(&project).len();
            eventually(|| {
                let last = runs(&project)
                    .split_off(before)
                    .into_iter()
                    .skip(500)
                    .next_back();
                last.is_some_and(|it| {
                    Process::open(&it.1).is_some_and(|it| it.try_signal(Signal::KILL))
                        && killed.insert(it.1)
                })
            });
        }
        let (table, _) = exits(&mut other.shell(&format!("ninf collect {id}")), 3);
        let finished = table.lines().skip(1).filter(|it| it.ends_with(','));
        let finished: HashSet<usize> = finished
            .map(|it| it.split(',').next().unwrap().parse().unwrap())
            .collect();
        logged.push((finished, runs(&project).len()));
        let agent = status_when(&other, &id, |_| true)["pid"].clone();
        if round == 2 {
            // As when its node restarts, the invoke server dies too, and nobody cancels the jobs.
            let children =
                all_processes().filter(|it| status_field(it, "PPid") == Some(agent.to_string()));
            Process::new(&agent).stop();
            children.for_each(kill);
        }
        kill(&agent);
        status_when(&other, &id, |it| {
            it["pid"] != agent && it["host"] == "front2" && it["started"] != 0
        });
    }
    other.run(&format!(
        "ninf collect {id} --wait --out out.csv; cmp out.csv {}",
        project.at("serial.csv")
    ));
    let all = runs(&project);
    for (finished, then) in logged {
        assert!(finished.len() > 1000 && all[then..].iter().all(|it| !finished.contains(&it.0)));
    }
    // Four agents and ten kills account for 26 workers. The others have followed a walltime.
    let workers = HashSet::<&String>::from_iter(all.iter().map(|it| &it.1));
    println!("{} runs on {} workers", all.len(), workers.len());
    assert!(
        killed.len() == 10 && workers.len() > 26,
        "{}",
        workers.len()
    );
    eventually(|| queue(&project, "marathon").is_empty() && processes_of(name).is_empty());
    workers.into_iter().for_each(assert_ends);
    other.run(&format!("ninf remove {id}; nft delete table inet laptop"));
}

#[test]
#[ignore = "needs sshd and Slurm"]
fn an_agent_in_a_job_hands_over_and_a_cancel_empties_the_queue() {
    let project = on_cluster("front2", "in-a-job", "agent_walltime = '6s'");
    let id = project.run("(echo k; seq 0 19) >in.csv; touch hold; ninf map ./m f --params in.csv --on far -n 1 --detach");
    let (id, name) = (id.trim(), &id[..12]);
    // No command runs meanwhile, so the agent has put its successor in the queue by itself.
    eventually(|| runs(&project).iter().filter(|it| it.0 == 10).count() == 2);
    let status = status_when(&project, id, |it| {
        it["state"] == "running" && it["done"] == 10
    });
    assert_ne!(status["host"], "front2");
    says(&project.run("cd /; ninf status"), &[id]);
    project.run(&format!("ninf cancel {id}"));
    eventually(|| queue(&project, "in-a-job").is_empty() && processes_of(name).is_empty());
    assert_eq!(runs(&project).iter().filter(|it| it.0 < 10).count(), 10);
    project.run(&format!("ninf remove {id}"));
    project.refuses(&format!("ninf collect {id}"), &["no run"]);
}

#[test]
#[ignore = "needs sshd and Slurm"]
fn a_queue_that_refuses_is_reported_at_once_and_one_that_waits_says_why() {
    let project = on_cluster("front2", "waits", "queue = 'none'");
    project.refuses(
        "ninf call ./m f k=1 --on far --detach",
        &["invalid partition"],
    );
    project.write(
        "ninf.toml",
        project
            .read("ninf.toml")
            .replace("queue = 'none'", "")
            .replace("waits'", "waits', '--begin=now+1hour'"),
    );
    let id = project.run("ninf call ./m f k=1 --on far --detach");
    status_when(&project, &id, |it| {
        it["waiting"].to_string().contains("BeginTime")
    });
    project.run(&format!("ninf cancel {0}; ninf remove {0}", id.trim()));
    assert_eq!(queue(&project, "waits"), [""; 0]);
}

#[test]
#[ignore = "needs sshd, Slurm and root"]
fn a_named_agent_serves_both_login_nodes_and_no_other_user() {
    let project = on_cluster("front2", "named", "");
    assert_eq!(
        project.run("ninf agent start shared ./m --on far -n 1"),
        "agent://shared@front2\n"
    );
    for url in ["agent://shared", "agent://shared@front3"] {
        assert_eq!(project.json(&format!("ninf call {url} f k=100"))["y"], 37.0);
    }
    let folder = std::env::var("TESTBED_SSH_DIR").unwrap() + "/front-home/.ninf/agents/shared";
    let address = project.json(&format!("cat {folder}/1/address"));
    // The stranger is given all but the secret. A greeting from the owner gets the interface.
    let greet = format!(
        "import socket, sys\n\
         s = socket.socket(socket.AF_UNIX) if sys.argv[1] == 'unix' else socket.socket()\n\
         s.connect('\\0' + {} if sys.argv[1] == 'unix' else ('127.0.0.1', {}))\n\
         try: s.sendall(bytes([7, 0, 0, 0, 0, 0, 0, 0, 1, 97, 0, 0, 1, 98, 0])); print(b'mixed' in s.makefile('rb').read(2000))\n\
         except ConnectionError: print(False)",
        address["socket"], address["port"]
    );
    let stranger = "setpriv --reuid nobody --regid nogroup --clear-groups";
    for (user, way, is_served) in [
        ("", "unix", "True"),
        (stranger, "unix", "False"),
        (stranger, "tcp", "False"),
    ] {
        let mut python = project.shell(&format!(
            "cd /; ip netns exec open {user} /usr/bin/python3 -c \"$GREET\" {way}"
        ));
        assert_eq!(
            succeed(python.env("GREET", &greet)).trim(),
            is_served,
            "{user} {way}"
        );
    }
    project.run(&format!("{stranger} ls $TESTBED_SSH_DIR/front-home"));
    project.refuses(
        &format!("{stranger} cat {folder}/1/address"),
        &["Permission denied"],
    );
    project.run("ninf agent stop shared");
    eventually(|| queue(&project, "named").is_empty());
}

#[test]
#[ignore = "needs sshd"]
fn a_sweep_whose_client_slept_names_detach() {
    let project = on_cluster("front2", "", "");
    let site =
        "url = 'ssh://plain'\nreconnect_timeout = '1s'\nheartbeat_timeout = '1s'\nenvironment";
    let variables = project
        .read("ninf.toml")
        .split_once("environment")
        .unwrap()
        .1
        .to_owned();
    project.write("ninf.toml", format!("[sites.far]\n{site}{variables}"));
    let script = "(echo k; seq 0 19) >in.csv; touch hold; exec ninf map ./m f --params in.csv --on far -n 1 --out out.csv 2>said";
    let mut client = Child::spawn(&mut project.shell(script));
    eventually(|| runs(&project).len() == 11);
    Process::new(client.id()).stop();
    assert!(Process::new(&runs(&project)[10].1).ends_within(Duration::from_secs(90)));
    Process::new(client.id()).signal(Signal::CONT);
    project.run("rm hold");
    client.wait().unwrap();
    says(&project.read("said"), &["asleep or stopped", "--detach"]);
}
