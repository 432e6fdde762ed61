//! Opening the node ports in such a way that a later, narrower spec is sure to shut them again.
//!
//! A pass removes only the rules that it can see. If the spec is narrowed while a wider rule is still on its way, or
//! not yet in the cloud's reads, that rule would stay open until the next periodic pass. So new rules are announced
//! like a create, and stay in doubt until a read has shown them.

use trowel_api::text::sha256;
use trowel_cloud::{Error, Pass, Result, pass::Label};
use trowel_kubermatic::Networking;

const KIND: &str = "node-port rules";

/// The rules that one spec asks for.
pub struct NodePortRules<'a> {
    pass: &'a Pass<'a>,
    /// It differs from spec to spec, so that seeing one's rules says nothing about another's.
    name: String,
}

impl<'a> NodePortRules<'a> {
    pub fn new(pass: &'a Pass<'a>, networking: &Networking) -> Self {
        let digest = sha256(&format!("{} {:?}", networking.node_ports, networking.node_port_sources));
        Self { pass, name: digest[..8].to_owned() }
    }

    /// Announces the rules along with a group that is yet to be created, so that they need no call of their own.
    pub fn announce(&self) {
        self.pass.pending_creates().announce(self.label());
    }

    /// Sends `write`, and returns once `are_visible` says that a read shows its rules.
    pub async fn add<T, Look>(
        &self,
        write: impl Future<Output = Result<T>>,
        are_visible: impl Fn() -> Look,
    ) -> Result<T>
    where
        Look: Future<Output = Result<bool>>,
    {
        let add_and_confirm = async {
            let written = write.await?;
            let look = || async { Ok(are_visible().await?.then_some(())) };
            self.pass.look_for_own_write(self.label(), look).await.map_err(Error::unsettled)?;
            Ok(written)
        };
        Box::pin(self.pass.send_create(self.label(), add_and_confirm)).await
    }

    /// The group has all of them, so an earlier request for them is no longer in doubt.
    pub fn are_in_place(&self) {
        self.pass.pending_creates().resolve(self.label());
    }

    /// Where a rule cannot be made without its group, none is in doubt once that is gone.
    pub fn went_with_their_group(pass: &Pass<'_>) {
        pass.pending_creates().resolve_kind(KIND);
    }

    fn label(&self) -> Label<'_> {
        Label { kind: KIND, name: &self.name }
    }
}
