//! Which file is read. These need a process each, since they depend on its environment.

use std::fs;

use support::*;

use crate::Project;

const ASK: &[&str] = &["exec", "local", "--", "printenv", "FROM"];

fn marked(place: &str) -> String {
    format!("[sites.local]\nenvironment.FROM = '{place}'")
}

#[test]
fn the_variable_comes_first_then_the_working_directory_then_the_config_folder() {
    let project = Project::new(&marked("here"));
    project.file("other.toml", marked("variable"));
    project.file("xdg/ninf/ninf.toml", marked("xdg"));
    project.file("home/.config/ninf/ninf.toml", marked("home"));
    let with =
        |name, path, status| exits(project.command(ASK).env(name, project.path(path)), status);

    assert_eq!(with("NINF_CONFIG", "other.toml", 0).0, "[local] variable\n");
    says(
        &with("NINF_CONFIG", "absent.toml", 255).1,
        &["$NINF_CONFIG", "absent.toml"],
    );
    assert_eq!(with("XDG_CONFIG_HOME", "xdg", 0).0, "[local] here\n");
    fs::remove_file(project.path("ninf.toml")).unwrap();
    assert_eq!(with("XDG_CONFIG_HOME", "xdg", 0).0, "[local] xdg\n");
    assert_eq!(exits(&mut project.command(ASK), 0).0, "[local] home\n");
}

#[test]
fn without_a_file_an_unknown_name_says_where_we_looked() {
    let project = Project::new("");
    fs::remove_file(project.path("ninf.toml")).unwrap();
    let (report, _) = project.run("doctor cluster", 1);
    says(
        &report,
        &[
            "no site `cluster`",
            "$NINF_CONFIG",
            "home/.config/ninf/ninf.toml",
        ],
    );
}
