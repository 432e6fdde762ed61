//! The user's VPC and route table, which are only read.

use serde::de::DeserializeOwned;
use trowel_actuator::kubermatic::missing;
use trowel_cloud::{
    Kind, Result,
    pass::{Label, StepResult},
};

use super::context::{CLOUD, Context};
use crate::client::{Tagged, Vpc};

const LABEL: Label<'static> = Label { kind: "VPC", name: "of the nodes" };

/// Whether the spec names a VPC that the credentials do not see.
pub async fn is_missing(cx: &Context<'_>) -> Result<bool> {
    let id = cx.input.draft.field("vpcID");
    if id.is_empty() {
        return Ok(false);
    }
    match list::<Vpc>(cx, LABEL, "DescribeVpcs", &[("vpc-id", &id)]).await {
        Ok(found) => Ok(found.is_empty()),
        // Kubermatic's deletion does not need this right.
        Err(error) if error.kind == Kind::Unauthorized => Ok(false),
        Err(error) => Err(error),
    }
}

/// Returns the VPC's ID and the route table: those that the spec names, or else the default VPC and its main table.
pub async fn read(cx: &Context<'_>) -> StepResult<(String, Tagged)> {
    let pass = cx.input.pass;
    let draft = cx.input.draft;
    let vpc_id = draft.field("vpcID");
    let table_id = draft.field("routeTableID");
    let vpc = async {
        let filter = if vpc_id.is_empty() { ("is-default", "true") } else { ("vpc-id", &*vpc_id) };
        pick(list(cx, LABEL, "DescribeVpcs", &[filter]).await?, |vpc: &Vpc| &vpc.id, "vpcID", &vpc_id)
    };
    let vpc = pass.read(LABEL, vpc, |vpc| &vpc.id).await?.id;
    let label = Label { kind: "route table", name: "of the nodes" };
    let table = async {
        let filter = if table_id.is_empty() { ("association.main", "true") } else { ("route-table-id", &*table_id) };
        let tables = list(cx, label, "DescribeRouteTables", &[("vpc-id", &vpc), filter]).await?;
        pick(tables, |table: &Tagged| &table.id, "routeTableID", &table_id)
    };
    let table = pass.read(label, table, |table| &table.id).await?;
    draft.write("vpcID", &vpc);
    draft.write("routeTableID", &table.id);
    Ok((vpc, table))
}

/// Lists EC2 resources. An empty list may be stale, and is read again.
pub async fn list<T: DeserializeOwned>(
    cx: &Context<'_>,
    label: Label<'_>,
    action: &str,
    filters: &[(&str, &str)],
) -> Result<Vec<T>> {
    let look = || async {
        let found: Vec<T> = cx.session.describe(action, filters).await?;
        Ok(if found.is_empty() { None } else { Some(found) })
    };
    Ok(cx.input.pass.look_until_sure(label, look).await?.unwrap_or_default())
}

/// The one result with the `id` that the spec's `field` names, or without an ID the one default.
fn pick<T>(mut found: Vec<T>, id_of: fn(&T) -> &String, field: &str, id: &str) -> Result<T> {
    found.retain(|candidate| id.is_empty() || id_of(candidate) == id);
    match found.len() {
        1 => Ok(found.remove(0)),
        count if id.is_empty() => Err(Kind::Blocked
            .because(format!("there are {count} default ones; name one in spec.cloud.aws.{field}"))
            .about(&format!("spec.cloud.aws.{field}"))),
        _ => Err(missing(CLOUD, field).context(id)),
    }
}
