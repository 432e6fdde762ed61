//! What flags mean, and what is said of a bad value.

use serde_json::json;

use super::{documents, with_input};
use crate::support::{
    assert_contains,
    process::{run, trowel},
    world::World,
};

#[tokio::test]
async fn a_bad_value_is_explained_without_rusts_words() {
    let shim = "shim gardener --service 127.0.0.1:1";
    let mistakes = [
        ("plan -f - --concurrency 0", "", "'--concurrency <N>': must be 1 or more"),
        ("plan -f - --concurrency two", "", "must be a whole number"),
        ("sandbox --latency-ms 99999", "", "must be from 0 to 65535"),
        (&format!("{shim} --heartbeat-renew-interval-seconds 0"), "", "must be from 1 to 65535"),
        ("serve --listen 50051", "", "must be an IP address and a port"),
        ("plan -f - -l a:b", "", "\"a:b\" is none of key, !key"),
        ("serve --config -", "maxCalls: many", "maxCalls: must be a whole number of 1 or more, not the text \"many\""),
        ("serve --config -", "workers: {olderMigrate: yes}", "must be true or false, not the text \"yes\""),
        ("serve --config -", "workers: {gardenerVersion: 1.150}", "must be text, not 1.15; put it in quotes"),
        ("plan -f missing.yaml", "", "missing.yaml: No such file or directory\n"),
        ("plan -f - --context live", "", "--context needs -n or -A"),
    ];
    for (command, input, cause) in mistakes {
        let ran = run(&mut trowel(&Vec::from_iter(command.split(' '))), input).await.exited(1);
        assert_contains(ran.stderr, cause);
    }
}

#[tokio::test]
async fn a_selector_picks_among_the_files_and_one_that_picks_nothing_is_an_error() {
    let world = World::simulated().await;
    let mut picked = world.neighbour().shoot;
    picked.infrastructure["metadata"]["labels"] = json!({"stage": "canary"});
    let both = [&picked, &world.shoot].map(|it| documents(&[&it.infrastructure, &it.cluster, &it.secret])).concat();
    for (command, code) in [("plan", 2), ("reconcile", 0), ("inventory", 0), ("delete", 0)] {
        let said = with_input(&[command, "-l", "stage in (canary, dev)"], &both).await.exited(code).stdout;
        assert!(said.contains(&picked.name) && !said.contains(&world.shoot.name), "{said}");
        let refused = with_input(&[command, "-l", "stage=canray"], &both).await.exited(1);
        assert_contains(refused.stderr, "matches -l stage=canray");
    }
}
