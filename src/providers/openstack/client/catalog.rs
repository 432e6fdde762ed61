//! Where each service is. Clouds publish the same endpoint in many forms.

use serde::Deserialize;
use trowel_api::json::or_default;
use trowel_cloud::{Kind, Result, guard};
use url::Url;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Neutron,
    Nova,
    Octavia,
    Manila,
}

#[derive(Deserialize)]
pub struct Catalog(Vec<Entry>);

#[derive(Deserialize)]
struct Entry {
    r#type: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    endpoints: Vec<Endpoint>,
}

#[derive(Deserialize)]
struct Endpoint {
    interface: Option<String>,
    region: Option<String>,
    region_id: Option<String>,
    url: Option<String>,
}

impl Service {
    pub fn name(self) -> &'static str {
        match self {
            Self::Neutron => "Neutron",
            Self::Nova => "Nova",
            Self::Octavia => "Octavia",
            Self::Manila => "Manila",
        }
    }

    /// The service's types in the catalog, in order of preference.
    pub fn types(self) -> &'static [&'static str] {
        match self {
            Self::Neutron => &["network"],
            Self::Nova => &["compute"],
            Self::Octavia => &["load-balancer"],
            Self::Manila => &["shared-file-system", "sharev2", "share"],
        }
    }

    /// The base of its version 2 API, or `None` if the URL is that of another version.
    fn base(self, url: Url) -> Option<Url> {
        let (mut root, mut versioned) = split(&url);
        // Their version is never followed by a project ID. If anything follows it, it is part of a gateway's prefix.
        if matches!(self, Self::Neutron | Self::Octavia) && versioned.len() > 1 {
            root.append(&mut versioned);
        }
        let path = match (self, versioned.first()) {
            (_, Some(version)) if *version != "v2" && !version.starts_with("v2.") => return None,
            // A project ID may follow the version.
            (Self::Nova | Self::Manila, Some(_)) => [root, versioned].concat(),
            (Self::Nova, None) => [root, vec!["v2.1"]].concat(),
            (Self::Manila, None) => [root, vec!["v2"]].concat(),
            (Self::Neutron | Self::Octavia, _) => [root, vec!["v2.0"]].concat(),
        };
        Some(with_path(&url, &path))
    }
}

impl Catalog {
    /// The service's base URL in that region or, without a region, in any. Returns `None` if there is none.
    pub fn base(&self, service: Service, region: Option<&str>) -> Result<Option<Url>> {
        let public = self.public_endpoints(service).filter(|endpoint| {
            region.is_none() || [&endpoint.region, &endpoint.region_id].iter().any(|name| name.as_deref() == region)
        });
        for endpoint in public {
            let url = guard::endpoint(endpoint.url.as_deref().unwrap_or_default())
                .map_err(|cause| Kind::Platform.because(format!("the catalog's URL for {service:?} {cause}")))?;
            if let Some(base) = service.base(url) {
                return Ok(Some(base));
            }
        }
        Ok(None)
    }

    pub fn first_region(&self, service: Service) -> Option<&str> {
        let endpoint = self.public_endpoints(service).next()?;
        endpoint.region_id.as_deref().or(endpoint.region.as_deref())
    }

    fn public_endpoints(&self, service: Service) -> impl Iterator<Item = &Endpoint> {
        let entries_of =
            |wanted: &'static str| self.0.iter().filter(move |entry| entry.r#type.as_deref() == Some(wanted));
        let entries = service.types().iter().copied().flat_map(entries_of);
        entries.flat_map(|entry| &entry.endpoints).filter(|endpoint| endpoint.interface.as_deref() == Some("public"))
    }
}

/// The base of Keystone's version 3 API, whichever version the URL names. There is no other today.
pub fn keystone(url: Url) -> Url {
    let (root, _) = split(&url);
    with_path(&url, &[root, vec!["v3"]].concat())
}

/// Splits the path's segments before the last one that is a version, such as `v2.1`.
fn split(url: &Url) -> (Vec<&str>, Vec<&str>) {
    let is_version = |segment: &&str| {
        let number = segment.strip_prefix('v').unwrap_or_default();
        number.starts_with(|c: char| c.is_ascii_digit()) && number.chars().all(|c| c.is_ascii_digit() || c == '.')
    };
    let mut root: Vec<&str> = url.path().split('/').filter(|segment| !segment.is_empty()).collect();
    let versioned = root.split_off(root.iter().rposition(is_version).unwrap_or(root.len()));
    (root, versioned)
}

fn with_path(url: &Url, segments: &[&str]) -> Url {
    let mut url = url.clone();
    url.set_path(&segments.join("/"));
    url
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::{Service::*, *};

    fn url(path: &str) -> Url {
        Url::parse(&format!("https://cloud.example{path}")).unwrap()
    }

    #[test]
    fn every_published_form_leads_to_the_same_api() {
        let cases = [
            (Neutron, "", "/v2.0"),
            (Neutron, "/networking/v2.0/", "/networking/v2.0"),
            (Neutron, "/api/v1/networking", "/api/v1/networking/v2.0"),
            (Octavia, "/lb/v2", "/lb/v2.0"),
            (Nova, "/compute/", "/compute/v2.1"),
            (Nova, "/v2.1/abc/", "/v2.1/abc"),
            (Nova, "/v2/abc", "/v2/abc"),
            (Manila, "/vault", "/vault/v2"),
        ];
        for (service, published, base) in cases {
            assert_eq!(service.base(url(published)), Some(url(base)), "{service:?} at {published}");
        }
        for published in ["/identity", "/identity/", "/identity/v2.0", "/identity/v3/"] {
            assert_eq!(keystone(url(published)), url("/identity/v3"));
        }
    }

    #[test]
    fn only_a_public_version_2_endpoint_of_the_region_counts() {
        let at =
            |interface, region, path| json!({"interface": interface, "region_id": region, "url": url(path).as_str()});
        let endpoints = [
            at("internal", "eu", "/a"),
            at("public", "us", "/b"),
            at("public", "eu", "/v1/p"),
            at("public", "eu", "/v2/p"),
        ];
        let catalog = Catalog::deserialize(json!([{"type": "share", "endpoints": endpoints}])).unwrap();
        assert_eq!(catalog.base(Manila, Some("eu")), Ok(Some(url("/v2/p"))));
        assert_eq!((catalog.base(Manila, Some("ap")), catalog.base(Nova, Some("eu"))), (Ok(None), Ok(None)));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_base_stays_on_its_host_and_gains_no_second_version(path in "(/(v2|v2\\.0|v3|[a-c%.]{0,3})){0,4}") {
            for service in [Neutron, Nova, Octavia, Manila] {
                if let Some(base) = service.base(url(&path)) {
                    prop_assert_eq!(base.origin(), url("").origin());
                    prop_assert_eq!(service.base(base.clone()), Some(base));
                }
            }
        }
    }
}
