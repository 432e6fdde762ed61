//! `trowel delete` on a terminal. util-linux's `script` provides a real one.

use super::{EXAMPLE, with_input};
use crate::support::{
    assert_contains,
    process::{Ran, Sandbox, program, run},
};

/// All that the terminal shows comes back as standard output.
async fn on_a_terminal(arguments: &str, typed: &str) -> Ran {
    let line = format!("'{}' {arguments}", env!("CARGO_BIN_EXE_trowel"));
    let mut script = program("/usr/bin/script");
    run(script.args(["--quiet", "--return", "--command", &line, "/dev/null"]), typed).await
}

#[tokio::test]
async fn a_terminal_is_shown_what_will_go_and_only_a_yes_deletes_it() {
    let sandbox = Sandbox::start(&[]).await;
    let manifests = sandbox.example(EXAMPLE);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &manifests).unwrap();
    let delete = format!("delete -f '{}'", file.path().display());
    with_input(&["reconcile"], &manifests).await.exited(0);

    for answer in ["n\n", "\n", "yes please\n", "\u{4}"] {
        let shown = on_a_terminal(&delete, answer).await.exited(1).stdout;
        for part in ["- network shoot--dev--demo", "to delete.", "[y/N]", "nothing was deleted"] {
            assert_contains(&shown, part);
        }
    }
    assert!(!on_a_terminal(&format!("{delete} --dry-run"), "").await.exited(0).stdout.contains("[y/N]"));
    with_input(&["plan"], &manifests).await.exited(0);

    for (more, answer) in [("", "y\n"), (" --yes", ""), (" | /bin/cat", ""), (" < /dev/null", "")] {
        let shown = on_a_terminal(&format!("{delete}{more}"), answer).await.exited(0).stdout;
        assert_eq!(shown.contains("[y/N]"), more.is_empty(), "{shown}");
        assert_contains(with_input(&["reconcile"], &manifests).await.exited(0).stdout, "6 created");
    }
}
