//! `trowel take`: plans, asks, and then hands Shoots to Trowel in waves.

use std::{num::NonZeroUsize, process::ExitCode};

use anyhow::bail;
use console::Style;
use serde_json::Value;
use trowel_api::{json::text_at, names};
use trowel_gardener::OPERATION_ANNOTATION;
use trowel_shim::{
    SeedClient,
    gardener::takeover::{Shoot, is_owned, is_wanted},
};

use super::{
    args::Common,
    refusal,
    shims::Shims,
    wait::{self, Progress},
};
use crate::cli::{
    page::count,
    survey::{Answer, Sources},
    terminal::{cluster_line, say},
};

#[derive(clap::Args)]
pub struct Args {
    /// How many Shoots are taken together. The next wave begins when all of them have been reconciled
    #[arg(long, env = "TROWEL_WAVE", value_name = "N", default_value = "5")]
    wave: NonZeroUsize,
    #[command(flatten)]
    common: Common,
}

struct Take {
    args: Args,
    seed: SeedClient,
    shims: Shims,
    sources: Sources,
    refused: usize,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let seed = args.common.kubeconfig.connect().await?;
    let shims = Shims::alive(&seed).await?;
    shims.require_ready()?;
    let shoots = args.common.shoots(&seed).await?;
    let sources = Sources::of_seed(seed.clone(), &args.common.service, args.common.concurrency).await?;
    let mut take = Take { args, seed, shims, sources, refused: 0 };

    let mut begun = Vec::new();
    let mut candidates = Vec::new();
    let mut trowels = 0;
    for shoot in shoots {
        if take.served(&shoot).next().is_none() {
            cluster_line("-", Style::new().dim(), &shoot.name, "is left out, since no shim serves its type");
        } else if !is_wanted(&shoot.namespace) {
            candidates.push(shoot);
        } else if shoot.is_being_taken() || !take.served(&shoot).all(is_owned) {
            cluster_line(
                "→",
                Style::new().cyan(),
                &shoot.name,
                "is labelled already, and its first reconcile is awaited",
            );
            begun.push(shoot);
        } else {
            trowels += 1;
        }
    }
    let accepted = take.accept(candidates, true).await;
    let total = begun.len() + accepted.len();
    say(format_args!(
        "{} to take, {} refused, and {trowels} that Trowel has already.",
        count(total, "Shoot"),
        take.refused
    ));
    if total > 0 {
        take.args.common.confirm(&format!("Take {}, in waves of {}?", count(total, "Shoot"), take.args.wave)).await?;
        let taken = take.in_waves(begun, accepted).await?;
        say(format_args!("\nTrowel has taken {}.", count(taken, "Shoot")));
    }
    Ok(ExitCode::from(if take.refused == 0 { 0 } else { 2 }))
}

impl Take {
    fn served<'a>(&'a self, shoot: &'a Shoot) -> impl Iterator<Item = &'a Value> {
        shoot.objects.iter().filter(|object| self.shims.serve(object))
    }

    /// Plans the Shoots, says why any is refused, and returns the others. `is_first_plan` lists those too.
    async fn accept(&mut self, shoots: Vec<Shoot>, is_first_plan: bool) -> Vec<Shoot> {
        let plans = self.args.common.plan(&self.sources, &shoots).await;
        let mut accepted = Vec::new();
        for (shoot, answers) in shoots.into_iter().zip(plans) {
            let reasons = self.reasons_to_refuse(&shoot, &answers);
            for reason in &reasons {
                cluster_line("✗", Style::new().red(), &shoot.name, &format!("is refused: {reason}"));
            }
            if !reasons.is_empty() {
                self.refused += 1;
                continue;
            }
            if is_first_plan {
                cluster_line("+", Style::new().green(), &shoot.name, &first_reconcile(&answers));
            }
            accepted.push(shoot);
        }
        accepted
    }

    fn reasons_to_refuse(&self, shoot: &Shoot, answers: &[Answer]) -> Vec<String> {
        let mut reasons = Vec::new();
        for object in self.served(shoot) {
            match answers.iter().find(|answer| object["kind"] == answer.kind && names(object).1 == answer.name) {
                Some(answer) => reasons.extend(refusal::to_take(object, answer)),
                None => {
                    let failure = answers.iter().find_map(|answer| answer.plan.failure.as_ref());
                    let cause = failure.map_or("it has gone", |failure| &failure.message);
                    reasons.push(format!("its {} cannot be planned: {cause}", text_at(object, "/kind")));
                }
            }
        }
        reasons.dedup();
        reasons
    }

    /// Returns how many Shoots were taken.
    async fn in_waves(&mut self, begun: Vec<Shoot>, accepted: Vec<Shoot>) -> anyhow::Result<usize> {
        let mut taken = begun.len();
        if !begun.is_empty() {
            say("\nThe Shoots that are labelled already:");
            self.await_wave(&begun).await?;
        }
        let waves = accepted.chunks(self.args.wave.get());
        let wave_count = waves.len();
        for (number, wave) in (1..).zip(waves) {
            say(format_args!("\nWave {number} of {wave_count}:"));
            Shims::alive(&self.seed).await?.require_ready()?;
            // Earlier waves can take hours, so each Shoot is read and planned once more.
            let mut shoots = Vec::new();
            for shoot in wave {
                shoots.push(Shoot::read(&self.seed, &shoot.name).await?);
            }
            let shoots = self.accept(shoots, false).await;
            for shoot in &shoots {
                shoot.begin_taking(&self.seed).await?;
            }
            self.await_wave(&shoots).await?;
            taken += shoots.len();
        }
        Ok(taken)
    }

    async fn await_wave(&self, shoots: &[Shoot]) -> anyhow::Result<()> {
        let look = async |first: &Shoot, now: &Shoot| self.look(first, now).await;
        let failed = wait::for_all(&self.seed, shoots, self.args.common.timeout, look).await;
        if failed > 0 {
            bail!(
                "stopped, because {} did not come through. Mend the cause and run this again, or use `trowel hand-back`",
                count(failed, "Shoot")
            );
        }
        Ok(())
    }

    async fn look(&self, first: &Shoot, now: &Shoot) -> anyhow::Result<Progress> {
        if now.objects.is_empty() {
            return Ok(Progress::Done("has left this seed"));
        }
        if !is_wanted(&now.namespace) {
            return Ok(Progress::Failed("somebody has changed the label of its namespace".to_owned()));
        }
        if let Some(pool) = rolling_pool(first, now) {
            return Ok(Progress::Failed(format!("pool {pool} has begun to roll")));
        }
        let mut waits = Vec::new();
        for object in self.served(now) {
            match progress_of(object) {
                Progress::Waiting(text) => waits.push(text),
                Progress::Done(_) => {}
                failed => return Ok(failed),
            }
        }
        if waits.is_empty() {
            now.finish_taking(&self.seed).await?;
            return Ok(Progress::Done("is taken and reconciled"));
        }
        if let Err(error) = Shims::alive(&self.seed).await?.require_ready() {
            return Ok(Progress::Failed(error.to_string()));
        }
        Ok(Progress::Waiting(waits.join("; ")))
    }
}

/// The shim sets its label and a request in one write, and removes the request only after writing `Processing`. So
/// whatever state an object has with the label and without a request is Trowel's.
fn progress_of(object: &Value) -> Progress {
    let kind = text_at(object, "/kind");
    let last = &object["status"]["lastOperation"];
    let description = text_at(last, "/description").to_owned();
    if !is_owned(object) {
        let whom =
            if last["state"] == "Processing" { "the Go extension to end its pass over" } else { "the shim to take" };
        return Progress::Waiting(format!("waiting for {whom} the {kind}"));
    }
    if object["metadata"]["annotations"].get(OPERATION_ANNOTATION).is_some() {
        return Progress::Waiting(format!("waiting for the shim to reconcile the {kind}"));
    }
    match text_at(last, "/state") {
        "Succeeded" => Progress::Done(""),
        "Error" => Progress::Failed(description),
        _ => Progress::Waiting(description),
    }
}

/// A pool rolls when one of its deployments gets another class.
fn rolling_pool<'a>(first: &Shoot, now: &'a Shoot) -> Option<&'a str> {
    let rolling = now.deployments.iter().find(|deployment| {
        first.deployments.iter().any(|old| old.name() == deployment.name() && old.class() != deployment.class())
    });
    rolling.map(|deployment| deployment.pool())
}

/// What Trowel's first reconcile would write.
fn first_reconcile(answers: &[Answer]) -> String {
    let mut writes = Vec::new();
    for plan in answers.iter().map(|answer| &answer.plan) {
        writes.extend(plan.cloud_changes.iter().map(|change| format!("{} {}", change.action().words().0, change.kind)));
        writes.extend(plan.kubernetes_changes.iter().map(|edit| format!("{} {}", edit.action.words().0, edit.kind)));
    }
    writes.sort();
    writes.dedup();
    if writes.is_empty() {
        "would not change".to_owned()
    } else {
        format!("would get these writes: {}", writes.join(", "))
    }
}
