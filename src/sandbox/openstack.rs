//! An OpenStack in memory: the parts of five services that a cluster's infrastructure touches.
//!
//! ```text
//! cloud ─┬─ /identity       keystone
//!        ├─ /network        neutron
//!        ├─ /compute        nova
//!        ├─ /load-balancer  octavia
//!        └─ /share          manila
//! ```
//!
//! It starts with the region `RegionOne`, the domain `Default`, the users `admin` and `demo`
//! (passwords `admin-password` and `demo-password`, each in a project of the same name), and the
//! external network `public` with the subnets `public-a` and `public-b`.
//!
//! The contract suite in `tests/it/contract` checks it against the behaviour of a real OpenStack.

mod call;
mod cloud;
mod fault;
mod keystone;
mod manila;
mod neutron;
mod nova;
mod octavia;

pub(crate) use call::Call;
pub(crate) use cloud::Cloud;
