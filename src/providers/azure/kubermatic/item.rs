//! How any of a cluster's resources is found, written and deleted, and how its operation is awaited.

use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use trowel_actuator::kubermatic::NodePortRules;
use trowel_api::{json::text_at, v1::Difference};
use trowel_cloud::{
    Error, Kind, Result,
    pass::Label,
    resource::{Resource, Spec},
};

use super::{blockers, context::Context, part::Part};
use crate::client::{Accepted, Address, State, under_way};

/// One part of this cluster.
pub struct Item<'a> {
    cx: &'a Context<'a>,
    pub part: Part,
    pub name: String,
    started: Mutex<Option<StartedOperation>>,
}

/// An operation that this pass has started.
#[derive(Clone, Copy)]
struct StartedOperation {
    /// When Azure suggests looking at it.
    retry_after: Option<Duration>,
}

impl<'a> Item<'a> {
    pub fn new(cx: &'a Context<'a>, part: Part) -> Self {
        Self { cx, part, name: cx.name_of(part), started: Mutex::default() }
    }

    pub fn is_own(&self) -> bool {
        self.cx.owns(self.part)
    }

    pub fn address(&self) -> Result<Address> {
        self.cx.address(self.part, &self.name)
    }

    /// The key of its deletion in the pass's state. That of any other operation is its label.
    pub fn deletion_key(&self) -> String {
        format!("deletion of {}", self.label())
    }

    /// Hands the operation on to the next call, which alone can learn why it failed.
    fn remember_operation(&self, key: &str, accepted: Accepted) -> Value {
        if let Some(operation) = accepted.operation {
            self.cx.input.pass.remember(key, &operation);
            *self.started.lock() = Some(StartedOperation { retry_after: accepted.retry_after });
        }
        accepted.body
    }

    fn check_nothing_started(&self) -> Result<()> {
        match *self.started.lock() {
            Some(StartedOperation { retry_after }) => Err(Error { retry_after, ..under_way() }),
            None => Ok(()),
        }
    }

    /// Removes the finalizer of a resource that is gone.
    pub fn release(&self) {
        self.cx.input.draft.release(self.part.claim());
        self.cx.input.note_missing(self.label());
    }
}

impl Resource for Item<'_> {
    type Found = Value;

    fn label(&self) -> Label<'_> {
        Label { kind: self.part.kind(), name: &self.name }
    }

    // Azure's ID only repeats the name inside a long path.
    fn id(_: &Value) -> &str {
        ""
    }

    fn is_expected(&self) -> bool {
        let input = self.cx.input;
        let may_exist = self.cx.is_deleting || !input.draft.field(self.part.field()).is_empty();
        may_exist && !input.is_known_missing(self.label())
    }

    async fn find(&self) -> Result<Option<Value>> {
        self.cx.session.get(&self.address()?).await
    }

    async fn delete(&self, found: &Value) -> Result<()> {
        check_idle(found)?;
        let deletion = async {
            let of_another_cluster =
                || async { Ok(blockers::of_other_clusters(self.cx, self.part, found).await?.pop()) };
            // Azure deletes a group with all that is in it, and its list of that is known to lag.
            let another_clusters = if self.part == Part::ResourceGroup {
                let label = Label { kind: "contents of resource group", name: &self.name };
                Box::pin(self.cx.input.pass.look_until_sure(label, of_another_cluster)).await?
            } else {
                of_another_cluster().await?
            };
            if another_clusters.is_some() {
                return Err(Kind::Blocked.because("other clusters have resources in it"));
            }
            self.cx.session.delete(&self.address()?).await
        };
        match deletion.await {
            Ok(accepted) => {
                self.remember_operation(&self.deletion_key(), accepted);
                Ok(())
            }
            Err(error) => Err(Box::pin(blockers::add_to(self.cx, error)).await),
        }
    }

    async fn confirm_gone(&self) -> Result<()> {
        self.check_nothing_started()
    }
}

/// Brings a resource's body in line, and says what it has changed. All else in the body stays.
pub type Repair<'a> = &'a (dyn Fn(&mut Value) -> Vec<Difference> + Sync);

/// What an [`Item`] should look like.
pub struct ItemSpec<'a> {
    pub item: &'a Item<'a>,
    /// The body of a new one, before it is repaired.
    pub new_body: Value,
    pub repair: Repair<'a>,
    /// The rules for the node ports, if this is the security group and `repair` writes them.
    pub node_ports: Option<&'a NodePortRules<'a>>,
}

impl ItemSpec<'_> {
    async fn put(&self, mut body: Value) -> Result<Value> {
        (self.repair)(&mut body);
        let accepted = self.item.cx.session.put(&self.item.address()?, &body).await?;
        Ok(self.item.remember_operation(&self.item.label().to_string(), accepted))
    }
}

impl Spec<Item<'_>> for ItemSpec<'_> {
    fn diff(&self, found: Option<&Value>) -> Vec<Difference> {
        let mut body = found.unwrap_or(&self.new_body).clone();
        let before = match (found, State::of_resource(&body)) {
            (None, _) => Difference::between("location", "", text_at(&body, "/location")),
            (_, State::Failed | State::Canceled) => {
                Difference::between("provisioningState", text_at(&body, "/properties/provisioningState"), "Succeeded")
            }
            _ => None,
        };
        before.into_iter().chain((self.repair)(&mut body)).collect()
    }

    async fn create(&self) -> Result<Value> {
        self.item.cx.input.forget_missing(self.item.label());
        match self.put(self.new_body.clone()).await {
            // What it belongs in has just been read or made, and this part of Azure has yet to hear of it.
            Err(error) if error.kind == Kind::Gone => Err(Error { kind: Kind::Waiting, ..error }),
            result => result,
        }
    }

    async fn update(&self, found: &Value) -> Result<Value> {
        check_idle(found)?;
        let write = self.put(found.clone());
        let are_visible = || async {
            let found = self.item.find().await?;
            Ok(found.is_some_and(|mut group| (self.repair)(&mut group).is_empty()))
        };
        match self.node_ports {
            Some(node_ports) => node_ports.add(write, are_visible).await,
            None => write.await,
        }
    }

    fn planned(&self, found: Option<Value>) -> Value {
        found.unwrap_or_else(|| json!({"id": self.item.address().ok().map(|address| address.id)}))
    }

    fn check(&self, found: &Value) -> Result<()> {
        self.item.check_nothing_started()?;
        check_idle(found)
    }
}

fn check_idle(resource: &Value) -> Result<()> {
    if State::of_resource(resource) == State::Running { Err(under_way()) } else { Ok(()) }
}
