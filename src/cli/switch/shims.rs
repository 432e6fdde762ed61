//! The shims on a seed, as their heartbeats show them. A labelled Shoot stalls unless one of them works.

use anyhow::{bail, ensure};
use serde_json::Value;
use trowel_api::json::text_at;
use trowel_shim::{
    KnownShim, SeedClient,
    gardener::takeover::{Mode, Report},
};

use crate::cli::terminal::say;

pub struct Shims(Vec<KnownShim<Report>>);

impl Shims {
    /// Those with a recent heartbeat.
    pub async fn alive(seed: &SeedClient) -> anyhow::Result<Self> {
        let mut shims = KnownShim::<Report>::find_all(seed).await?;
        shims.retain(KnownShim::is_alive);
        Ok(Self(shims))
    }

    /// Fails if a shim renews its Lease while this watches. The Lease's own times are not trusted, since the clock of
    /// this machine may be wrong. The wait also lets a dead shim's last requests to the cloud land.
    pub async fn make_sure_none_runs(seed: &SeedClient) -> anyhow::Result<()> {
        let before = KnownShim::<Report>::find_all(seed).await?;
        let wait = before.iter().map(|shim| 2 * shim.interval).max().unwrap_or_default();
        say(format_args!("Making sure that no shim runs, which takes {} s.", wait.as_secs()));
        tokio::time::sleep(wait).await;
        for shim in KnownShim::<Report>::find_all(seed).await? {
            let is_still = before.iter().any(|old| old.namespace == shim.namespace && old.renewed == shim.renewed);
            ensure!(
                is_still,
                "the shim in the namespace {} is running; stop it, or leave out --without-shim",
                shim.namespace
            );
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Fails if a shim takes no notice of the label.
    pub fn require_per_shoot(&self) -> anyhow::Result<()> {
        if let Some(shim) = self.0.iter().find(|shim| shim.report.takeover == Mode::All) {
            bail!(
                "the shim in the namespace {} serves every Shoot, whatever its label; set shim.gardener.takeover to per-shoot",
                shim.namespace
            );
        }
        Ok(())
    }

    /// Fails unless a labelled Shoot would be taken.
    pub fn require_ready(&self) -> anyhow::Result<()> {
        ensure!(
            !self.is_empty(),
            "no shim of Trowel's has a recent heartbeat on this seed, so a Shoot that is labelled would stall"
        );
        self.require_per_shoot()?;
        if let Some(fault) = self.0.iter().find_map(|shim| shim.report.policy_fault.as_ref()) {
            bail!("the shim has stopped, because {fault}");
        }
        Ok(())
    }

    /// Whether one of them is for this object's kind and type.
    pub fn serve(&self, object: &Value) -> bool {
        let mut types = self.0.iter().filter_map(|shim| shim.report.types.get(text_at(object, "/kind"))).flatten();
        types.any(|served| served == text_at(object, "/spec/type"))
    }
}
