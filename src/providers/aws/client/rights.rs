//! Asking IAM's simulator what the credentials may do.
//!
//! EC2's own `DryRun` is not used: a server that ignored it would create the resource.

use std::collections::BTreeSet;

use trowel_cloud::Result;

use super::{Evaluation, Service, Session, parameters};

impl Session<'_> {
    /// The actions that are allowed on none of the resources. `resources` is given the beginning of the ARNs of a
    /// service, such as `arn:aws:iam::123456789012` for IAM, whose region is empty.
    pub async fn denied(
        &self,
        actions: impl IntoIterator<Item = &'static str>,
        resources: impl FnOnce(&dyn Fn(&str, &str) -> String) -> Vec<String>,
    ) -> Result<Vec<String>> {
        let mut denied = Vec::from_iter(BTreeSet::from_iter(actions));
        let actor = self.actor().await?;
        if actor.ends_with(":root") {
            return Ok(Vec::new());
        }
        let partition = actor.split(':').nth(1).unwrap_or_default();
        let account = account_of(&actor).unwrap_or_default();
        let resources = resources(&|service, region| format!("arn:{partition}:{service}:{region}:{account}"));
        // The wildcard first, and then the cluster's own resources, since a strict policy allows an action on those alone.
        for resource in ["*".to_owned()].into_iter().chain(resources) {
            if denied.is_empty() {
                break;
            }
            let mut asked = parameters([("PolicySourceArn", actor.as_str()), ("ResourceArns.member.1", &resource)]);
            asked.extend((1..).zip(&denied).map(|(n, action)| (format!("ActionNames.member.{n}"), action.to_string())));
            let results: Vec<Evaluation> = self.list(Service::Iam, "SimulatePrincipalPolicy", asked).await?;
            denied
                .retain(|action| results.iter().any(|result| result.eval_action_name == *action && is_denial(result)));
        }
        Ok(denied.into_iter().map(str::to_owned).collect())
    }
}

pub fn account_of(arn: &str) -> Option<&str> {
    arn.strip_prefix("arn:")?.split(':').nth(3).filter(|account| !account.is_empty())
}

/// A policy with a condition, such as on the region, cannot be judged without a real request. For an
/// organisation's policy, the simulator does not even say that there is one.
fn is_denial(result: &Evaluation) -> bool {
    result.eval_decision != "allowed"
        && result.missing_context_values.items.is_empty()
        && result.organizations_decision_detail.as_ref().is_none_or(|decision| decision.allowed_by_organizations)
}
