//! Which addresses a cloud request may go to. A URL from a CloudProfile or a catalog must not lead
//! to the metadata service of the machine that Trowel runs on.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use serde::Deserialize;
use url::{Host, Url};

/// Metadata services outside the link-local ranges: Alibaba Cloud's, and AWS's and Google's for IPv6.
const METADATA: [IpAddr; 3] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
];

fn is_refused(address: IpAddr) -> bool {
    let address = address.to_canonical();
    let link_local = match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    link_local || address.is_unspecified() || address.is_multicast() || METADATA.contains(&address)
}

/// Parses a cloud's base URL. The error does not quote it, since it may hold a password.
pub fn endpoint(text: &str) -> Result<Url, &'static str> {
    let mut url = Url::parse(text).map_err(|_| "is not a URL")?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("must begin with https:// or http://");
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err("must not hold a user name or password");
    }
    let literal = match url.host() {
        Some(Host::Ipv4(address)) => Some(IpAddr::from(address)),
        Some(Host::Ipv6(address)) => Some(IpAddr::from(address)),
        _ => None,
    };
    if literal.is_some_and(is_refused) {
        return Err("is a link-local or metadata address, which Trowel never calls");
    }
    url.set_query(None);
    url.set_fragment(None);
    Ok(url)
}

/// A base URL in the service's settings, without a slash at its end.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Endpoint(String);

impl TryFrom<String> for Endpoint {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        endpoint(&text.replace("{region}", "region"))?;
        Ok(Self(text.trim().trim_end_matches('/').to_owned()))
    }
}

impl std::fmt::Display for Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// Adds to a URL's path. `None` if a segment would vanish from it, and so turn a request about one
/// object into one about all.
pub fn below(mut url: Url, path: &[&str]) -> Option<Url> {
    url.path_segments_mut().ok()?.pop_if_empty().extend(path);
    let would_vanish = path.iter().any(|segment| matches!(*segment, "" | "." | ".."));
    if would_vanish { None } else { Some(url) }
}

/// A DNS resolver that drops link-local and metadata addresses at the moment of connecting.
pub struct Resolver;

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let resolved = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let allowed: Vec<_> = resolved.filter(|address| !is_refused(address.ip())).collect();
            if allowed.is_empty() {
                return Err("the name has only link-local or metadata addresses, which Trowel never calls".into());
            }
            Ok(Box::new(allowed.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn metadata_addresses_are_refused_however_they_are_spelled() {
        let hosts = [
            "169.254.169.254",
            "2852039166",
            "0xa9.0xfe.0xa9.0xfe",
            "[::ffff:169.254.169.254]",
            "[fe80::a9fe:a9fe]",
            "[fd00:ec2::254]",
            "100.100.100.200",
            "0.0.0.0",
        ];
        for host in hosts {
            assert!(endpoint(&format!("http://{host}/v3")).unwrap_err().contains("metadata"), "{host}");
        }
    }

    #[test]
    fn private_clouds_are_allowed_and_other_schemes_are_not() {
        for url in ["https://10.0.0.1:5000/v3", "http://127.0.0.1/v3", "https://[fd12::1]/", "https://cloud.example"] {
            assert!(endpoint(url).is_ok(), "{url}");
        }
        for url in ["file:///etc/passwd", "cloud.example", "https://user:password@cloud.example", ""] {
            assert!(endpoint(url).is_err(), "{url}");
        }
    }
}
