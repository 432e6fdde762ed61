//! `trowel hand-back`: names the pools that the Go extension would roll, asks, and then returns Shoots to it.

use std::{collections::HashSet, process::ExitCode, time::Duration};

use anyhow::{bail, ensure};
use clap::builder::BoolishValueParser;
use console::Style;
use jiff::Timestamp;
use serde_json::Value;
use trowel_api::json::text_at;
use trowel_gardener::OPERATION_ANNOTATION;
use trowel_shim::{
    SeedClient,
    gardener::takeover::{self, Shoot, is_owned, is_wanted},
};

use super::{
    args::Common,
    refusal,
    shims::Shims,
    wait::{self, Progress},
};
use crate::cli::{
    page::count,
    survey::Sources,
    terminal::{cluster_line, say},
};

/// The API server's admission caches namespaces, and would refuse the Go extension for a moment longer.
const NAMESPACE_CACHE_TIME: Duration = Duration::from_secs(2);
const CONFLICT_PAUSE: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    /// Also hand back the Shoots in which the Go extension would roll a pool, or break a pause
    #[arg(long, env = "TROWEL_FORCE", value_parser = BoolishValueParser::new())]
    force: bool,
    /// Do the shim's part too, because it is stopped or broken. Fails if a shim still runs
    #[arg(long, env = "TROWEL_WITHOUT_SHIM", value_parser = BoolishValueParser::new())]
    without_shim: bool,
    #[command(flatten)]
    common: Common,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let seed = args.common.kubeconfig.connect().await?;
    let shims = Shims::alive(&seed).await?;
    if !args.without_shim {
        ensure!(
            !shims.is_empty(),
            "no shim of Trowel's has a recent heartbeat on this seed; if it is dead, add --without-shim"
        );
        shims.require_per_shoot()?;
    } else if let Some(policy) = takeover::policy_locking_every_shoot(&seed).await? {
        bail!("the admission policy {policy} locks the Go extension out of every Shoot; set shim.replicas to 0 first");
    }
    let mut shoots = args.common.shoots(&seed).await?;
    let selected = shoots.len();
    shoots.retain(Shoot::is_trowels);
    let trowels = shoots.len();

    let sources = Sources::of_seed(seed.clone(), &args.common.service, args.common.concurrency).await?;
    let plans = args.common.plan(&sources, &shoots).await;
    let mut accepted = Vec::new();
    let mut failed_shoots = HashSet::new();
    for (shoot, answers) in shoots.into_iter().zip(plans) {
        if answers.iter().any(refusal::has_failed) {
            failed_shoots.insert(shoot.name.clone());
        }
        if judge(&shoot, &refusal::to_hand_back(&shoot, &answers), args.force) {
            accepted.push(shoot);
        }
    }
    let refused = trowels - accepted.len();
    say(format_args!(
        "{} to hand back, {refused} refused, and {} that the Go extension has already.",
        count(accepted.len(), "Shoot"),
        selected - trowels
    ));
    if refused > 0 {
        say("Add --force to hand the refused ones back, whatever the Go extension then does.");
    }
    if !accepted.is_empty() {
        args.common.confirm(&format!("Hand {} back to the Go extension?", count(accepted.len(), "Shoot"))).await?;
        hand_back(&args, &seed, &accepted, &failed_shoots).await?;
        say(format_args!("\nThe Go extension has {} back.", count(accepted.len(), "Shoot")));
    }
    Ok(ExitCode::from(if refused == 0 { 0 } else { 2 }))
}

/// Prints the verdict on one Shoot, and returns whether it is to be handed back.
fn judge(shoot: &Shoot, rolls: &[String], force: bool) -> bool {
    if rolls.is_empty() {
        cluster_line("+", Style::new().green(), &shoot.name, "would keep its nodes");
    }
    for roll in rolls {
        if force {
            cluster_line("!", Style::new().yellow(), &shoot.name, roll);
        } else {
            cluster_line("✗", Style::new().red(), &shoot.name, &format!("is refused: {roll}"));
        }
    }
    rolls.is_empty() || force
}

async fn hand_back(
    args: &Args,
    seed: &SeedClient,
    shoots: &[Shoot],
    failed_shoots: &HashSet<String>,
) -> anyhow::Result<()> {
    say("");
    if args.without_shim {
        Shims::make_sure_none_runs(seed).await?;
    }
    for shoot in shoots {
        shoot.begin_handing_back(seed).await?;
    }
    tokio::time::sleep(NAMESPACE_CACHE_TIME).await;
    for shoot in shoots {
        wake_for_objects_never_taken(seed, shoot).await?;
    }

    let look = async |_: &Shoot, now: &Shoot| {
        if is_wanted(&now.namespace) {
            return Ok(Progress::Failed("somebody has changed the label of its namespace".to_owned()));
        }
        let mut waits = Vec::new();
        for object in &now.objects {
            waits.extend(wait_for(args, seed, object, failed_shoots.contains(&now.name)).await?);
        }
        Ok(if waits.is_empty() {
            Progress::Done("is with the Go extension")
        } else {
            Progress::Waiting(waits.join("; "))
        })
    };
    let failed = wait::for_all(seed, shoots, args.common.timeout, look).await;
    ensure!(
        failed == 0,
        "{} did not reach the Go extension. If Trowel still has an object, check the shim; if not, check that the Go extension's controllers are enabled",
        count(failed, "Shoot")
    );
    Ok(())
}

async fn wake_for_objects_never_taken(seed: &SeedClient, shoot: &Shoot) -> anyhow::Result<()> {
    for never_taken in shoot.objects.iter().filter(|object| !is_owned(object)) {
        loop {
            let now = Shoot::read(seed, &shoot.name).await?;
            let is_same = |object: &&Value| object["metadata"]["uid"] == never_taken["metadata"]["uid"];
            let Some(object) = now.objects.iter().find(is_same).filter(|object| !is_owned(object)) else { break };
            match Shoot::wake_the_go_extension(seed, object).await {
                Err(error) if error.is_conflict() => tokio::time::sleep(CONFLICT_PAUSE).await,
                result => break result?,
            }
        }
    }
    Ok(())
}

/// What is still to happen to one object. `None` once the Go extension has it.
async fn wait_for(
    args: &Args,
    seed: &SeedClient,
    object: &Value,
    shoot_has_failed: bool,
) -> anyhow::Result<Option<String>> {
    let kind = text_at(object, "/kind");
    if is_owned(object) {
        if !takeover::creates_in_doubt_for(object, Timestamp::now()).is_zero() {
            return Ok(Some(format!("waiting until no create for the {kind} can land any more")));
        }
        if args.without_shim {
            takeover::release(seed, object).await?;
        }
        return Ok(Some(format!("waiting for Trowel to let go of the {kind}")));
    }
    let last = &object["status"]["lastOperation"];
    let is_untouched = match object["metadata"]["annotations"][OPERATION_ANNOTATION].as_str() {
        _ if last["state"] == "Aborted" => true,
        Some("reconcile") => true,
        // These two annotations stay until the operation has succeeded.
        Some("restore") => last["type"] != "Restore",
        Some("migrate") => last["type"] != "Migrate",
        _ => false,
    };
    if is_untouched && !shoot_has_failed {
        return Ok(Some(format!("waiting for the Go extension to begin on the {kind}")));
    }
    Ok(None)
}
