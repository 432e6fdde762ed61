//! The load balancers that Kubernetes has left on the cluster's subnets. Their ports would keep the
//! network from being deleted. Their floating IPs stay, since the user may have asked to keep them.

use reqwest::Method;
use trowel_cloud::{
    Kind, Result,
    pass::{Label, StepResult, all},
    resource::Resource,
};

use super::context::Context;
use crate::client::{LoadBalancer, Object, Subnet};

pub async fn remove_all(cx: &Context<'_>, subnet: &Subnet) -> StepResult<()> {
    let label = Label { kind: "load balancers", name: subnet.name() };
    let balancers = cx.pass.about(label, left_on(cx, subnet.id()).await)?;
    let orphans: Vec<_> = balancers.iter().map(|balancer| Orphan { cx, balancer }).collect();
    all(orphans.iter().map(|orphan| cx.pass.remove(orphan, Some(orphan.balancer))).collect()).await
}

/// The user's subnet stays, so no refused deletion would reveal a load balancer that a stale list has hidden. This
/// therefore looks again.
pub async fn remove_from_users_subnet(cx: &Context<'_>, subnet: &Subnet) -> StepResult<()> {
    remove_all(cx, subnet).await?;
    if cx.pass.is_dry_run() || cx.session.offers(LoadBalancer::SERVICE) != Ok(true) {
        return Ok(());
    }
    let label = Label { kind: "load balancers on", name: subnet.id() };
    let any = || async { Ok(left_on(cx, subnet.id()).await?.pop()) };
    match cx.pass.about(label, cx.pass.look_until_sure(label, any).await)? {
        Some(_) => Err(cx.pass.stop_step(label, Kind::Waiting.because("Octavia still lists one"))),
        None => Ok(()),
    }
}

pub async fn left_on(cx: &Context<'_>, subnet_id: &str) -> Result<Vec<LoadBalancer>> {
    let mut balancers = cx.session.load_balancers(&vec![("vip_subnet_id", subnet_id.to_owned())]).await?;
    balancers.retain(|balancer| {
        is_ours(cx, balancer)
            && balancer.vip_subnet_id.as_deref() == Some(subnet_id)
            && balancer.provisioning_status != "DELETED"
    });
    Ok(balancers)
}

pub fn is_ours(cx: &Context<'_>, balancer: &LoadBalancer) -> bool {
    // With the closing underscore, cluster `a` does not claim what cluster `ab` made.
    balancer.name().starts_with(&format!("kube_service_{}_", cx.name)) && cx.session.is_in_project(&balancer.identity)
}

struct Orphan<'a> {
    cx: &'a Context<'a>,
    balancer: &'a LoadBalancer,
}

impl Resource for Orphan<'_> {
    type Found = LoadBalancer;

    fn label(&self) -> Label<'_> {
        Label { kind: LoadBalancer::KIND, name: self.balancer.name() }
    }

    fn id(balancer: &LoadBalancer) -> &str {
        balancer.id()
    }

    async fn find(&self) -> Result<Option<LoadBalancer>> {
        let balancer: Option<LoadBalancer> = self.cx.session.get_object(self.balancer.id()).await?;
        Ok(balancer.filter(|balancer| balancer.provisioning_status != "DELETED"))
    }

    async fn delete(&self, balancer: &LoadBalancer) -> Result<()> {
        if balancer.provisioning_status.starts_with("PENDING") {
            return busy(balancer);
        }
        self.cx.session.about(balancer, Method::DELETE, &[])?.query("cascade=true").send().await.map(drop)
    }

    async fn confirm_gone(&self) -> Result<()> {
        self.find().await?.as_ref().map_or(Ok(()), busy)
    }
}

fn busy(balancer: &LoadBalancer) -> Result<()> {
    Err(Kind::Waiting.because(format!("waiting for Octavia; it is {}", balancer.provisioning_status)))
}
