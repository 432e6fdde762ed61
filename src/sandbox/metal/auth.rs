//! Authentication and authorization. Every refusal is a 403.

use aws_lc_rs::hmac;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::errors::refusal;
use crate::json::time;
use crate::reply::{Outcome, Reply};
use crate::{Options, Request};

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Role {
    View,
    Edit,
    Admin,
}

pub fn authorize(request: &Request, options: &Options) -> Outcome<()> {
    let role = authenticate(request, options)?;
    if !request.is_write() {
        return Ok(());
    }
    let (needed, groups) = if request.segments() == ["v1", "machine"] {
        (Role::Admin, "k8s_kaas-admin maas-all-all-admin")
    } else {
        (Role::Edit, "k8s_kaas-edit maas-all-all-edit k8s_kaas-admin maas-all-all-admin")
    };
    if role < needed { Err(refusal(403, format!("you are not member in one of [{groups}]"))) } else { Ok(()) }
}

fn authenticate(request: &Request, options: &Options) -> Outcome<Role> {
    let (scheme, proof) = header(request, "authorization").split_once(' ').unwrap_or_default();
    let (role, key, max_age): (_, &[u8], _) = match (scheme, proof) {
        ("Metal-Admin", _) => (Role::Admin, &options.metal_admin_key, 90),
        ("Metal-Edit", _) => (Role::Edit, b"metal-edit", 30),
        ("Metal-View", _) => (Role::View, b"metal-view", 30),
        ("Bearer", "metal-token") => return Ok(Role::Admin),
        ("Bearer", "metal-view-token") => return Ok(Role::View),
        ("Bearer", "other-tenant-token") => return Err(foreign_tenant("other")),
        ("Bearer", _) => return Err(refusal(403, "oidc: malformed jwt")),
        // The caller is then a guest, who has no tenant.
        _ => return Err(foreign_tenant("")),
    };
    let date = header(request, "x-date");
    let signed_at = rfc3339(date)
        .ok_or_else(|| refusal(403, format!("unknown timestamp {date:?} in \"X-Date\" header, use RFC3339")))?;
    if options.metal_signatures_expire
        && Timestamp::now().duration_since(signed_at) > SignedDuration::from_secs(max_age)
    {
        return Err(refusal(
            403,
            format!("the timestamp in your header is too old: {date:?}, the limit is {max_age}s"),
        ));
    }
    let message = [&time(signed_at, "Z"), &request.method, header(request, "x-data-salt")].concat();
    let mac = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), message.as_bytes());
    let expected = hex::encode(mac);
    if proof == expected { Ok(role) } else { Err(refusal(403, "Wrong HMAC found")) }
}

/// Jiff also reads forms of ISO 8601 that Go refuses.
fn rfc3339(date: &str) -> Option<Timestamp> {
    let is_strict = date.get(10..11) == Some("T") && date.get(16..17) == Some(":") && !date.contains(['z', '[']);
    if is_strict { date.parse().ok() } else { None }
}

/// The one error whose body is a JSON string rather than an object.
fn foreign_tenant(tenant: &str) -> Reply {
    Reply { is_json: true, ..Reply::new(403, json!(format!("tenant {tenant} not allowed"))) }
}

fn header<'a>(request: &'a Request, name: &str) -> &'a str {
    request.headers.get(name).map_or("", String::as_str)
}
