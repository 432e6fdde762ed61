//! The user's VPC and route table, which are only read.

use serde::de::DeserializeOwned;
use trowel_actuator::kubermatic::missing;
use trowel_cloud::{
    Kind, Result,
    pass::{Label, StepResult},
};

use super::{CLOUD, Context};
use crate::client::{Tagged, Vpc};

const LABEL: Label<'static> = Label { kind: "VPC", name: "of the nodes" };

/// Whether the spec names one that the credentials do not see.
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

/// The named ones, or else the default VPC and its main route table.
pub async fn read(cx: &Context<'_>) -> StepResult<(String, Tagged)> {
    let pass = cx.input.pass;
    let draft = cx.input.draft;
    let vpc_id = draft.field("vpcID");
    let table_id = draft.field("routeTableID");
    let vpc = async {
        let filter = if vpc_id.is_empty() { ("is-default", "true") } else { ("vpc-id", &*vpc_id) };
        pick(list(cx, LABEL, "DescribeVpcs", &[filter]).await?, |vpc: &Vpc| &vpc.id, ("vpcID", &vpc_id))
    };
    let vpc = pass.read(LABEL, vpc, |vpc| &vpc.id).await?.id;
    let label = Label { kind: "route table", name: "of the nodes" };
    let table = async {
        let filter = if table_id.is_empty() { ("association.main", "true") } else { ("route-table-id", &*table_id) };
        let tables = list(cx, label, "DescribeRouteTables", &[("vpc-id", &vpc), filter]).await?;
        pick(tables, |table: &Tagged| &table.id, ("routeTableID", &table_id))
    };
    let table = pass.read(label, table, |table| &table.id).await?;
    draft.write("vpcID", &vpc);
    draft.write("routeTableID", &table.id);
    Ok((vpc, table))
}

/// An empty list is not believed at once.
pub async fn list<T: DeserializeOwned>(
    cx: &Context<'_>,
    label: Label<'_>,
    action: &str,
    filters: &[(&str, &str)],
) -> Result<Vec<T>> {
    let look = || async {
        let found: Vec<T> = cx.session.describe(action, filters).await?;
        Ok(Some(found).filter(|found| !found.is_empty()))
    };
    Ok(cx.input.pass.look_until_sure(label, look).await?.unwrap_or_default())
}

fn pick<T>(mut found: Vec<T>, id_of: fn(&T) -> &String, (field, id): (&str, &str)) -> Result<T> {
    found.retain(|it| id.is_empty() || id_of(it) == id);
    let count = found.len();
    found.pop().filter(|_| count == 1).ok_or_else(|| match id {
        "" => Kind::Blocked
            .because(format!("there are {count} default ones; name one in spec.cloud.aws.{field}"))
            .about(&format!("spec.cloud.aws.{field}")),
        _ => missing(CLOUD, field).context(id),
    })
}
