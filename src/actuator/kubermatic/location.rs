//! The project, subscription or region that a cluster's resources are in.
//!
//! A pass that is led to another one sees none of them. It would build a second set there, or end a deletion with
//! the first still in place. So the Cluster notes where they are, and that is compared before any write.

use trowel_cloud::{Error, Kind, Result};

use super::input::Input;

/// A key in a deletion's state, set once it has asked for the location to be noted. Kubermatic's webhook may have
/// refused the annotation, so it asks only once.
pub const ASKED_FOR_NOTE: &str = "asked to note the location";

pub struct Location<'a> {
    pub input: Input<'a>,
    pub annotation: &'static str,
    pub level: Level,
    /// The ID or name that this pass is led to.
    pub current: &'a str,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Level {
    Project,
    Subscription,
    /// Unlike the others it is the operator's choice, and not that of the credentials.
    Region,
}

impl Location<'_> {
    pub fn note(&self) {
        if self.can_be_noted() {
            self.input.draft.annotate(self.annotation, self.current);
        }
    }

    /// Fails if the Cluster notes another location than the current one.
    pub fn check(&self) -> Result<()> {
        // Some Neutron plug-ins put dashes in a project's ID, and Azure ignores case.
        let plain = |id: &str| id.replace('-', "").to_lowercase();
        if !self.is_noted() || plain(self.noted()) == plain(self.current) {
            return Ok(());
        }
        let noun = self.noun();
        let noted = self.noted();
        let current = self.current;
        let fault = format!("the cluster's resources are in the {noun} {noted}");
        let error = if self.level == Level::Region {
            Kind::Platform.because(format!("{fault}, but the datacenter leads to {current}")).advice("correct that")
        } else {
            Kind::Configuration
                .because(format!("{fault}, but the credentials are for {current}"))
                .advice("correct them")
        };
        Err(error.advice(format!("if nothing is left in {noted}, {}", self.override_advice())))
    }

    /// For a cluster that has had resources, of which none is in sight. Without a note, nothing tells whether they
    /// have been deleted by hand or are elsewhere.
    pub fn check_when_all_is_missing(&self) -> Result<()> {
        if self.is_noted() {
            return Ok(());
        }
        Err(self.refusal("so nothing is created there"))
    }

    /// For a cluster that claims several resources. If some are in sight, the location is noted before they go.
    /// Otherwise a second try could not tell what the first has deleted from what is elsewhere.
    pub fn check_before_deleting(&self, sees_any: bool) -> Result<()> {
        let pass = self.input.pass;
        let has_asked = pass.recall(ASKED_FOR_NOTE).is_some();
        if self.is_noted() || has_asked || !pass.pending_creates().are_stored() || self.input.is_manifest() {
            return Ok(());
        }
        if !sees_any {
            return Err(self.refusal("where a deletion would leave everything behind"));
        }
        self.note();
        pass.remember(ASKED_FOR_NOTE, "");
        Err(Kind::Waiting.because(format!("noting the {} before its resources are deleted", self.noun())))
    }

    fn refusal(&self, consequence: &str) -> Error {
        let noun = self.noun();
        Kind::Configuration
            .because(format!("the {noun} {} has none of the cluster's resources", self.current))
            .advice(format!("the credentials seem to be for another {noun}, {consequence}"))
            .advice(format!("if all were deleted on purpose, {}", self.override_advice()))
    }

    fn override_advice(&self) -> String {
        format!("annotate the Cluster with {}={}", self.annotation, self.current)
    }

    /// A shim that stores no pending creates has a policy that would refuse the annotation too.
    pub fn can_be_noted(&self) -> bool {
        self.input.pass.pending_creates().are_stored() || self.input.pass.is_dry_run() || !self.input.draft.is_kept()
    }

    fn noted(&self) -> &str {
        self.input.cluster.annotation(self.annotation)
    }

    fn is_noted(&self) -> bool {
        !self.noted().is_empty()
    }

    fn noun(&self) -> &'static str {
        match self.level {
            Level::Project => "project",
            Level::Subscription => "subscription",
            Level::Region => "region",
        }
    }
}
