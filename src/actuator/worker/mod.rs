//! The four operations on a Gardener Worker, for any provider. `docs/reference/workers.md` describes the same steps.
//!
//! A call never blocks. It reads the objects that the caller has sent, adds changes to a [`WorkerContext`], and ends at
//! the first thing that it lacks or must wait for. Only a provider's [`WorkerHooks`] talk to a cloud. Everything
//! else is a function of the objects and the time.
//!
//! Start reading at `reconcile.rs`. `naming.rs` decides whether a pool rolls.

pub mod notes;
pub mod outside;

mod availability;
mod causes;
mod class;
mod class_secret;
mod cleanup;
mod context;
mod controller;
mod delete;
mod demand;
mod deployment;
mod effect;
mod flow;
mod hand_over;
mod hold;
mod hold_report;
mod migrate;
mod naming;
mod objects;
mod phase;
mod pools;
mod provider;
mod quirks;
mod reconcile;
mod records;
mod restore;
mod wanted;

pub use context::{POLL, WorkerContext};
pub use demand::Demand;
pub use flow::{Flow, Stop};
pub use naming::{Lost, Naming};
pub use objects::{MachineObjects, MachineQuery};
pub use phase::{Phase, Stage};
pub use provider::{WorkerHooks, WorkerProvider};
pub use quirks::{Phrases, Quirks, ReadFromClass};
use trowel_api::{Operation, v1::Outcome};
use trowel_cloud::Error;
pub use wanted::{Kept, Wanted};

use crate::{call::GardenerCall, handle::CallHandle, outcome::failure, settings::Settings};

pub(crate) async fn run(
    provider: &dyn WorkerProvider,
    call: &GardenerCall,
    settings: &Settings,
    handle: &dyn CallHandle,
) -> Outcome {
    let objects = match MachineObjects::decode(call, provider.quirks()) {
        Ok(objects) => objects,
        Err(fault) => {
            return Outcome { result: Some(failure(&[&Error::platform(fault)], "", None)), ..Outcome::default() };
        }
    };
    let mut cx = WorkerContext::new(call, settings, handle, &objects);
    let mut hooks = provider.start(call);
    let flow = operate(&mut cx, hooks.as_mut()).await;
    cx.end(flow)
}

async fn operate(cx: &mut WorkerContext<'_>, hooks: &mut dyn WorkerHooks) -> Flow {
    match cx.call.operation {
        Operation::Reconcile | Operation::Restore => reconcile::reconcile(cx, hooks).await,
        Operation::Delete if cx.call.force => hooks.let_go(cx),
        Operation::Delete => delete::delete(cx, hooks).await,
        Operation::Migrate => {
            migrate::migrate(cx, hooks)?;
            hooks.let_go(cx)
        }
    }
}
