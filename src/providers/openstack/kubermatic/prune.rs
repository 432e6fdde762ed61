//! Prune: works out what a Cluster that is gone must have recorded, and then deletes as for that.

use trowel_actuator::kubermatic::Input;
use trowel_cloud::{Result, pass::StepResult};
use trowel_kubermatic::{Cluster, Family};

use super::{
    context::Context,
    delete::delete,
    network::named_subnet,
    part::{Part, ROUTER_FIELD, subnet_field},
    router,
};
use crate::{
    client::{Object, OpenStack, Router},
    leftovers::Leftovers,
};

pub async fn prune(cloud: &OpenStack, input: Input<'_>) -> StepResult<()> {
    let pass = input.pass;
    let cx = &pass.check(Context::open(cloud, input).await)?;
    let signs = || async {
        let is_shared = |router: &Router| !router::sharers(cx, router).is_empty();
        // Kubermatic's deletion removes no load balancer, so each one counts.
        find(cx).await?.signs_of_life(&cx.session, is_shared, |_| false).await?.into_blockers(pass.is_dry_run())
    };
    pass.require_no_life(input.cluster.name(), signs).await?;

    claim(cx, &pass.check(find(cx).await)?);
    let recorded = input.draft.to_value();
    Box::pin(delete(cloud, Input { cluster: Cluster(&recorded), ..input })).await
}

async fn find(cx: &Context<'_>) -> Result<Leftovers> {
    Leftovers::find(&cx.session, &cx.input.cluster.default_name(), &["", "-ipv6"]).await
}

/// Kubermatic marks nothing that it makes, so here the name decides.
fn claim(cx: &Context<'_>, leftovers: &Leftovers) {
    for (part, exists) in [
        (Part::Network, !leftovers.networks.is_empty()),
        (Part::Router, !leftovers.routers.is_empty()),
        (Part::SecurityGroup, !leftovers.security_groups.is_empty()),
    ] {
        if exists {
            cx.claim(part);
        }
    }
    for family in Family::BOTH {
        let name = named_subnet(cx, family).name;
        let Some(subnet) = leftovers.subnets.iter().find(|subnet| subnet.name() == name) else { continue };
        cx.claim(Part::Subnet(family));
        cx.input.draft.write(subnet_field(family), subnet.id());
        if let Some(port) = leftovers.interfaces.iter().find(|port| port.is_on(subnet.id())) {
            cx.claim(Part::Interface(family));
            cx.input.draft.write(ROUTER_FIELD, &port.device_id);
        }
    }
}
