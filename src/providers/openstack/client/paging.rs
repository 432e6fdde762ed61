//! A list's query, and how each service says where its next page is.

use serde_json::Value;
use url::{Url, form_urlencoded};

use super::Service;

/// A list's query. Some clouds ignore filters, so check what comes back.
pub type Filter = Vec<(&'static str, String)>;

/// One list, as it was first asked for.
pub struct Paging<'a> {
    pub service: Service,
    pub first: &'a Url,
    pub filter: &'a Filter,
}

/// What is known once a page has been read.
pub struct Page<'a> {
    pub links: &'a Value,
    /// The ID of its last object that was on no earlier page.
    pub last: Option<&'a str>,
    /// How many objects there are so far.
    pub count: usize,
}

impl Paging<'_> {
    /// The URL of the next page, or `None` if this was the last.
    pub fn after(&self, page: &Page<'_>) -> Option<Url> {
        if matches!(self.service, Service::Manila | Service::Nova) {
            // They page by offset, and the list ends with a page that brings nothing new.
            page.last?;
            return Some(self.with([("offset", page.count.to_string())]));
        }
        // Only the link's query is used: behind a proxy it may name an internal host, where the token must
        // not go. Octavia's links lose the filter, so ours is kept, and in some releases they say
        // `limit=None`, which it then refuses.
        if let Some(query) = page.link("next") {
            let is_paging = |key: &str, value: &str| !self.filters_by(key) && (key != "limit" || value != "None");
            let pairs = form_urlencoded::parse(query.as_bytes());
            return Some(self.with(pairs.filter(|(key, value)| is_paging(key, value))));
        }
        // Neutron takes what policy hides out of a full page, which then looks like the last one. Only a
        // network's ports can be both hidden and that many.
        if page.link("previous").is_some() && self.is_of_a_networks_ports() {
            return Some(self.with([("marker", page.last?)]));
        }
        None
    }

    fn is_of_a_networks_ports(&self) -> bool {
        self.first.path().ends_with("/ports") && self.filters_by("network_id") && !self.filters_by("device_id")
    }

    fn filters_by(&self, key: &str) -> bool {
        self.filter.iter().any(|(own, _)| *own == key)
    }

    fn with(&self, pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Url {
        let mut url = self.first.clone();
        url.query_pairs_mut().extend_pairs(pairs);
        url
    }
}

impl Page<'_> {
    /// The query of the link with this relation.
    fn link(&self, relation: &str) -> Option<&str> {
        let link = self.links.as_array()?.iter().find(|link| link["rel"] == relation)?;
        Some(link["href"].as_str()?.split_once('?')?.1)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_short_page_of_a_networks_ports_is_not_taken_for_the_last() {
        let first = "https://cloud.example/v2.0/ports?network_id=n".parse().unwrap();
        let next = |keys: &[&'static str], links: Value, last| {
            let filter = &keys.iter().map(|key| (*key, String::new())).collect();
            let paging = Paging { service: Service::Neutron, first: &first, filter };
            paging.after(&Page { links: &links, last, count: 1 }).map(|url| url.query().unwrap().to_owned())
        };
        let capped = || json!([{"rel": "previous", "href": "http://internal/ports?marker=a"}]);
        assert_eq!(next(&["network_id"], capped(), Some("z")).unwrap(), "network_id=n&marker=z");
        assert_eq!(next(&["network_id"], capped(), None), None);
        assert_eq!(next(&["network_id"], Value::Null, Some("z")), None);
        assert_eq!(next(&["network_id", "device_id"], capped(), Some("z")), None);
    }

    #[test]
    fn of_octavias_link_only_a_usable_limit_and_the_marker_are_taken() {
        let first = "https://cloud.example/v2/lbaas/loadbalancers?vip_subnet_id=s".parse().unwrap();
        let filter = &vec![("vip_subnet_id", "s".to_owned())];
        for (limit, query) in [("None", "vip_subnet_id=s&marker=z"), ("2", "vip_subnet_id=s&limit=2&marker=z")] {
            let links = json!([{"rel": "next", "href": format!("http://internal/?limit={limit}&marker=z")}]);
            let paging = Paging { service: Service::Octavia, first: &first, filter };
            assert_eq!(paging.after(&Page { links: &links, last: Some("z"), count: 2 }).unwrap().query(), Some(query));
        }
    }
}
