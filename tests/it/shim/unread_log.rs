//! A shim whose standard error nobody reads goes on working, and ends when it is told to.

use serde_json::json;

use super::{Stage, on_stage};
use crate::{
    support::{eventually, seed::summary},
    unread_log::Piped,
};

on_stage!(a_shim_works_on_and_ends_while_nobody_reads_its_log);

/// What Linux gives a pipe.
const PIPE_BYTES: usize = 64 << 10;

async fn a_shim_works_on_and_ends_while_nobody_reads_its_log(mut stage: Stage) {
    // Each line about the object has its name, so a long one fills the pipe quickly.
    stage.shoot.infrastructure["metadata"]["name"] = json!("x".repeat(200));
    let Stage { seed, world, shoot } = &stage;
    let mut shim = Piped::start(&mut seed.command(&world.service.url, &["--leader-election=false"]));
    seed.deploy(shoot).await;
    seed.ready(shoot).await;
    for _ in 0..40 {
        seed.ask(shoot, "reconcile").await;
        let is_answered = async || summary(&stage.infrastructure().await) == "Reconcile/Succeeded held";
        eventually("the answer", async || is_answered().await.then_some(()).ok_or_else(String::new)).await;
    }
    shim.terminate().await;
    assert!(shim.exits_well().await);
    let log = shim.rest_of_log().await;
    assert!(log.len() > PIPE_BYTES / 2 && !log.contains("shutting down"), "the pipe was never full");
}
