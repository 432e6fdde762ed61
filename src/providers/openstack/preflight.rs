//! Whether the project's roles and quotas allow what a dry run has planned.

use futures::join;
use serde_json::Value;
use trowel_actuator::worker::Demand;
use trowel_api::v1::CloudChange;
use trowel_cloud::{Kind, Pass, Result, preflight::created};

use crate::client::{Network, Object, Router, SecurityGroup, ServerGroup, Service, Session, Subnet};

/// Roles that change nothing on any cloud. What others may do is up to the cloud's policy, which cannot be read.
const READ_ONLY: [&str; 4] = ["reader", "load-balancer_observer", "network_viewer", "compute_viewer"];

pub async fn check(session: &Session<'_>, pass: &Pass<'_>) {
    let plan = &pass.plan();
    if !plan.is_empty() {
        check_roles(session, pass);
        join!(check_neutron(session, pass, plan), check_nova(session, pass, plan));
    }
}

/// Checks the roles, and the quota for the servers that machine-controller-manager will make.
pub async fn check_servers(session: &Session<'_>, pass: &Pass<'_>, demand: Demand) {
    check_roles(session, pass);
    let Some(limits) = pass.foresee("Nova's quota", limits(session).await) else { return };
    for (what, used, limit, needed) in [
        ("servers", "totalInstancesUsed", "maxTotalInstances", demand.machines),
        ("cores", "totalCoresUsed", "maxTotalCores", demand.cores),
        ("MiB of memory", "totalRAMUsed", "maxTotalRAMSize", demand.memory_mib),
    ] {
        // Nothing is needed if no machine is made at once, or if its size is not known.
        if needed > 0 || what == "servers" {
            pass.check_quota(what, needed, count(&limits[used]), limits[limit].as_i64());
        }
    }
}

fn check_roles(session: &Session<'_>, pass: &Pass<'_>) {
    let roles = session.roles();
    if !roles.is_empty() && roles.iter().all(|role| READ_ONLY.contains(&role.to_lowercase().as_str())) {
        pass.check_rights(&[format!("a role such as member, beside {}", roles.join(" and "))]);
    }
}

async fn check_neutron(session: &Session<'_>, pass: &Pass<'_>, plan: &[CloudChange]) {
    let groups = plan.iter().filter(|change| change.kind == SecurityGroup::KIND);
    let differences = groups.flat_map(|change| &change.differences);
    let rules = differences.filter(|difference| difference.field == "rule" && difference.before.is_empty());
    let needs = [
        (Network::KEY, created(plan, Network::KIND)),
        (Subnet::KEY, created(plan, Subnet::KIND)),
        (Router::KEY, created(plan, Router::KIND)),
        (SecurityGroup::KEY, created(plan, SecurityGroup::KIND)),
        ("security_group_rule", rules.count() as u64),
        ("port", created(plan, "router interface")),
    ];
    if needs.iter().all(|(_, needed)| *needed == 0) {
        return;
    }
    let details = read(session, Service::Neutron, &["quotas", session.project(), "details"], "quota").await;
    if let Some(quotas) = pass.foresee("Neutron's quota", details) {
        for (key, needed) in needs {
            let what = format!("{}s", key.replace('_', " "));
            let quota = &quotas[key];
            let used = count(&quota["used"]).saturating_add(count(&quota["reserved"]));
            pass.check_quota(&what, needed, used, quota["limit"].as_i64());
        }
    }
}

async fn check_nova(session: &Session<'_>, pass: &Pass<'_>, plan: &[CloudChange]) {
    let groups = created(plan, ServerGroup::KIND);
    let pairs = created(plan, "key pair");
    if groups + pairs == 0 {
        return;
    }
    let answers = futures::try_join!(limits(session), read(session, Service::Nova, &["os-keypairs"], "keypairs"));
    if let Some((limits, held)) = pass.foresee("Nova's quota", answers) {
        pass.check_quota(
            "server groups",
            groups,
            count(&limits["totalServerGroupsUsed"]),
            limits["maxServerGroups"].as_i64(),
        );
        pass.check_quota(
            "key pairs",
            pairs,
            held.as_array().map_or(0, Vec::len) as u64,
            limits["maxTotalKeypairs"].as_i64(),
        );
    }
}

async fn limits(session: &Session<'_>) -> Result<Value> {
    Ok(read(session, Service::Nova, &["limits"], "limits").await?["absolute"].clone())
}

async fn read(session: &Session<'_>, service: Service, path: &[&str], key: &str) -> Result<Value> {
    session.get(service, path, key).await?.ok_or_else(|| Kind::Unavailable.because("this cloud does not say"))
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}
