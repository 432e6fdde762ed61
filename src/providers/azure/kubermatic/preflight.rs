//! Whether the service principal's roles and the subscription's quotas allow what a dry run has planned.

use serde_json::Value;
use trowel_api::{json::text_at, v1::CloudChange};
use trowel_cloud::{Result, preflight::created};

use super::{context::Context, part::Part};

pub async fn check(cx: &Context<'_>) {
    let pass = cx.input.pass;
    let plan = &cx.input.pass.plan();
    if plan.is_empty() {
        return;
    }
    pass.check_rights(&pass.foresee("the credentials' rights", denied(cx, plan).await).unwrap_or_default());
    for (provider, version) in [("Microsoft.Network", "2022-01-01"), ("Microsoft.Compute", "2022-03-01")] {
        let is_made = |part: &Part| part.r#type().starts_with(provider) && created(plan, part.kind()) > 0;
        let made = Vec::from_iter(Part::ALL.into_iter().filter(is_made));
        if made.is_empty() {
            continue;
        }
        let usages = cx.session.list(&["providers", provider, "locations", &cx.location, "usages"], version).await;
        for usage in pass.foresee(&format!("the quota of {provider}"), usages).unwrap_or_default() {
            let counted = format!("{provider}/{}", text_at(&usage, "/name/value"));
            if let Some(part) = made.iter().find(|part| part.r#type().eq_ignore_ascii_case(&counted)) {
                let used = usage["currentValue"].as_u64().unwrap_or(0);
                pass.check_quota(&format!("{}s", part.kind()), 1, used, usage["limit"].as_i64());
            }
        }
    }
}

/// Roles are often granted on the resource group alone, so that is where to ask if it exists.
async fn denied(cx: &Context<'_>, plan: &[CloudChange]) -> Result<Vec<String>> {
    let group = cx.name_of(Part::ResourceGroup);
    let scope = if created(plan, Part::ResourceGroup.kind()) > 0 { &[][..] } else { &["resourceGroups", &group] };
    let path = [scope, &["providers", "Microsoft.Authorization", "permissions"]].concat();
    let permissions = cx.session.list(&path, "2022-04-01").await?;
    let written = Part::ALL.into_iter().filter(|part| plan.iter().any(|change| change.kind == part.kind()));
    let allows = |permission: &Value, action: &str| {
        covers(&permission["actions"], action) && !covers(&permission["notActions"], action)
    };
    let actions = written.map(|part| format!("{}/write", part.r#type()));
    Ok(actions.filter(|action| !permissions.iter().any(|permission| allows(permission, action))).collect())
}

fn covers(patterns: &Value, action: &str) -> bool {
    patterns.as_array().into_iter().flatten().filter_map(Value::as_str).any(|pattern| matches(pattern, action))
}

/// A pattern ignores case, and `*` in it stands for anything.
fn matches(pattern: &str, action: &str) -> bool {
    let pattern = pattern.to_lowercase();
    let action = action.to_lowercase();
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == action };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let Some(between) = action.strip_prefix(start).and_then(|rest| rest.strip_suffix(end)) else { return false };
    middle.split('*').try_fold(between, |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn by_trying_every_split(pattern: &[u8], text: &[u8]) -> bool {
        match pattern.split_first() {
            None => text.is_empty(),
            Some((b'*', rest)) => (0..=text.len()).any(|taken| by_trying_every_split(rest, &text[taken..])),
            Some((first, rest)) => {
                text.first().is_some_and(|byte| byte.eq_ignore_ascii_case(first))
                    && by_trying_every_split(rest, &text[1..])
            }
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_star_stands_for_anything(pattern in "[aAb*]{0,6}", action in "[abB]{0,6}") {
            prop_assert_eq!(matches(&pattern, &action), by_trying_every_split(pattern.as_bytes(), action.as_bytes()));
        }
    }
}
