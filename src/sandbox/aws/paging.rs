//! Lists in pages. Each service has its own names and limits for them.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::call::Call;
use super::wire::{Api, Outcome, bad_request};

/// How an action pages its list.
struct Paging {
    token_parameter: &'static str,
    /// The field of the reply that holds the next token.
    token_field: &'static str,
    size_parameter: &'static str,
    sizes: RangeInclusive<usize>,
    default_size: usize,
}

impl Call<'_> {
    /// The page of `items` that was asked for, as the list `name`.
    pub fn page(&self, name: &str, items: impl IntoIterator<Item = (String, Value)>) -> Outcome {
        self.page_shown(name, items, |item| item)
    }

    /// Like [`Self::page`], but only the items on the page are turned into JSON.
    ///
    /// A token holds the next item's key, not its position, so that deleting while paging skips nothing.
    pub fn page_shown<T>(
        &self,
        name: &str,
        items: impl IntoIterator<Item = (String, T)>,
        show: impl Fn(T) -> Value,
    ) -> Outcome {
        let Paging { token_parameter, token_field, size_parameter, sizes, default_size } = self.paging();
        let code = match self.api {
            Api::Ec2 => "InvalidParameterValue",
            Api::Efs => "BadRequest",
            _ => "ValidationError",
        };
        let invalid = |name| bad_request(code, format!("The value of {name} is invalid."));
        let size = match self.form.get(size_parameter) {
            Some(size) => {
                size.parse().ok().filter(|size| sizes.contains(size)).ok_or_else(|| invalid(size_parameter))?
            }
            None => default_size,
        };
        let first = match self.form.get(token_parameter) {
            Some(text) => decode_token(text).ok_or_else(|| invalid(token_parameter))?,
            None => String::new(),
        };
        let mut rest = BTreeMap::from_iter(items).split_off(&first).into_iter();
        let size = size.min(self.options.page_size.unwrap_or(usize::MAX)).max(1);
        let page: Vec<_> = rest.by_ref().take(size).map(|(_, item)| show(item)).collect();
        let next = rest.next().map(|(key, _)| BASE64_STANDARD.encode(format!("from {key}")));
        let is_truncated = (self.api == Api::Iam).then_some(next.is_some());
        Ok(json!({name: page, token_field: next, "IsTruncated": is_truncated}))
    }

    fn paging(&self) -> Paging {
        let (token_parameter, token_field, size_parameter, sizes, default_size) = match (self.api, self.action) {
            (Api::Ec2, action) => ("NextToken", "nextToken", "MaxResults", ec2_sizes(action), usize::MAX),
            (Api::Iam | Api::Sts, _) => ("Marker", "Marker", "MaxItems", 1..=1000, 100),
            (Api::ClassicElb | Api::Elb, _) => ("Marker", "NextMarker", "PageSize", 1..=400, 400),
            (Api::Efs, "ListTagsForResource") => ("NextToken", "NextToken", "MaxResults", 1..=usize::MAX, 100),
            (Api::Efs, "DescribeMountTargets") => ("Marker", "NextMarker", "MaxItems", 1..=usize::MAX, 10),
            (Api::Efs, _) => ("Marker", "NextMarker", "MaxItems", 1..=usize::MAX, 100),
        };
        Paging { token_parameter, token_field, size_parameter, sizes, default_size }
    }
}

fn ec2_sizes(action: &str) -> RangeInclusive<usize> {
    match action {
        "DescribeRouteTables" => 5..=100,
        "DescribeEgressOnlyInternetGateways" => 5..=255,
        _ => 5..=1000,
    }
}

fn decode_token(token: &str) -> Option<String> {
    let text = String::from_utf8(BASE64_STANDARD.decode(token).ok()?).ok()?;
    text.strip_prefix("from ").map(String::from)
}
