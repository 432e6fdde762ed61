//! What an OpenStack error reply means. The status alone does not say: Neutron reports an exhausted
//! quota as 409, Nova as 403, and Keystone a deleted credential as 404.
//!
//! A reply that is not in OpenStack's own format comes from a proxy, and is a passing fault whatever
//! its status. In particular, such a 404 never means that a resource is gone.

use serde_json::Value;
use trowel_api::text;
use trowel_cloud::{Error, Kind, http::Reply};

use super::Service;

const ADDRESS_TAKEN: [&str; 2] = ["IpAddressAlreadyAllocated", "IpAddressInUse"];
/// How much of a service's error message is quoted.
const MAX_QUOTED_LENGTH: usize = 400;

/// An error body's type and message.
struct Fault<'a> {
    r#type: &'a str,
    message: &'a str,
}

pub fn is_from_openstack(reply: &Reply) -> bool {
    services_fault(reply).is_some()
}

pub fn request(service: Service, reply: &Reply) -> Error {
    let status = reply.status.as_u16();
    let fault = services_fault(reply);
    let is_address_taken = fault.as_ref().is_some_and(|fault| ADDRESS_TAKEN.contains(&fault.r#type));
    let kind = kind(status, fault.as_ref());
    let message = match fault {
        Some(Fault { r#type, message }) => {
            format!("{service:?} answered {status} {type}: {}", text::printable(message, MAX_QUOTED_LENGTH))
        }
        None => format!("{service:?} answered {}", reply.status),
    };
    let is_unknown_path = kind == Kind::Unavailable && matches!(status, 404 | 405 | 501);
    let error = Error { retry_after: reply.retry_after(), is_address_taken, is_unknown_path, ..kind.because(message) };
    match kind {
        Kind::Quota => error.advice("free some in the project, or have its quota raised"),
        Kind::Unauthorized => error.advice("the credentials' roles do not allow this"),
        _ => error,
    }
}

/// Reclassifies the error for one page of a list.
///
/// "Not found" means only that the object which the page starts after has been deleted. Octavia calls that a bad
/// request. A refusal after the first page does not mean that there is nothing to see either.
pub fn of_page(error: Error, is_later_page: bool) -> Error {
    match error.kind {
        Kind::Gone => Kind::Unavailable.because(error.message),
        Kind::Configuration if is_later_page => Kind::Waiting.because(error.message),
        // Trowel builds the query, so the cluster's owner cannot fix it.
        Kind::Configuration => Kind::Platform.because(error.message),
        Kind::Unauthorized if is_later_page => Kind::Unavailable.because(error.message),
        _ => error,
    }
}

/// The error for a request that an application credential's access rules forbid. A service answers it with 401, as
/// it does for a token that it cannot check.
pub fn outside_access_rules(service: Service) -> Error {
    let error = Kind::Unauthorized.because(format!("{service:?} answered 401 to a new token"));
    error.advice("the application credential's access rules must allow this request")
}

/// The error for a failed login. It never quotes Keystone, whose messages can repeat the credentials.
pub fn login(reply: &Reply, application_credential: bool) -> Error {
    let (kind, what) = match (reply.status.as_u16(), fault(&reply.body)) {
        (429, _) => (Kind::Waiting, "Keystone is throttling logins"),
        (400 | 401 | 403, Some(_)) => (Kind::Unauthenticated, "Keystone refused the credentials"),
        (404, Some(_)) if application_credential => {
            (Kind::Unauthenticated, "the application credential is deleted, or its project disabled")
        }
        (300..=399 | 404 | 405, _) => (Kind::Platform, "the Keystone URL leads to no Keystone v3"),
        _ => (Kind::Unavailable, "Keystone failed"),
    };
    Error { retry_after: reply.retry_after(), ..kind.because(format!("cannot log in: {what} ({})", reply.status)) }
}

fn kind(status: u16, fault: Option<&Fault<'_>>) -> Kind {
    let Some(Fault { r#type, message }) = fault else {
        return if status == 429 { Kind::Waiting } else { Kind::Unavailable };
    };
    match (status, *r#type) {
        // 412: somebody changed the resource since we read it.
        (429 | 412, _) => Kind::Waiting,
        // Octavia: the load balancer is busy.
        (409, "Client") => Kind::Waiting,
        (_, "OverQuota" | "SubnetPoolQuotaExceeded" | "RoutesExhausted") => Kind::Quota,
        (_, "IpAddressGenerationFailure" | "ExternalIpAddressExhausted" | "SubnetAllocationError") => Kind::Depleted,
        (_, "SecurityGroupRuleExists") => Kind::Exists,
        (_, "SubnetPoolNotFound") => Kind::Configuration,
        // The CloudProfile or the datacenter has too many DNS servers, or the cloud no subnet for gateways.
        (_, "DNSNameServersExhausted" | "IpAddressGenerationFailureNoMatchingSubnet") => Kind::Platform,
        (_, name) if ADDRESS_TAKEN.contains(&name) => Kind::Blocked,
        (409, name) if name.contains("InUse") => Kind::Blocked,

        // These errors have no type of their own, so only the message tells them apart.
        (403, "forbidden") if message.starts_with("Quota exceeded") => Kind::Quota,
        (413, "overLimit") if message.starts_with("Maximum number") => Kind::Quota,
        (400, "BadRequest") if message.starts_with("Bad router request: Router already has a port") => Kind::Exists,

        // HTTPNotFound is about the path, not the resource.
        (404, name) if name != "HTTPNotFound" => Kind::Gone,
        (409, "conflictingRequest") => Kind::Exists,
        (403, _) => Kind::Unauthorized,
        (400, _) => Kind::Configuration,
        // This includes 401. The token is new by now, so it is the service that cannot check it.
        _ => Kind::Unavailable,
    }
}

/// Many proxies use Keystone's format, so that one counts only for a login.
fn services_fault(reply: &Reply) -> Option<Fault<'_>> {
    fault(&reply.body).filter(|fault| fault.r#type != "error")
}

fn fault(body: &Value) -> Option<Fault<'_>> {
    if let (Some(r#type), Some(message)) = (body["faultcode"].as_str(), body["faultstring"].as_str()) {
        return Some(Fault { r#type, message });
    }
    // Keystone, Neutron, Nova and Manila wrap the error in one key, which for the last two is its type.
    let (key, inner) = body.as_object().filter(|fields| fields.len() == 1)?.iter().next()?;
    let r#type = match key.as_str() {
        "NeutronError" => inner["type"].as_str()?,
        "error" | "badRequest" | "forbidden" | "itemNotFound" | "conflictingRequest" | "overLimit" | "computeFault" => {
            key
        }
        _ => return None,
    };
    Some(Fault { r#type, message: inner["message"].as_str()? })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_proxys_page_is_a_passing_fault_whatever_its_status() {
        for status in [301, 400, 401, 403, 404, 409, 500, 503] {
            for body in [Value::Null, json!({"fault": {"message": "denied"}}), json!({"error": {"message": "denied"}})]
            {
                assert_eq!(request(Service::Nova, &Reply::of(status, body)).kind, Kind::Unavailable);
            }
            let kind = login(&Reply::of(status, json!({"message": "denied"})), true).kind;
            assert!(matches!(kind, Kind::Unavailable | Kind::Platform), "{status}");
        }
    }

    #[test]
    fn words_in_a_message_decide_nothing() {
        let message = "Quota exceeded Conflict Unauthorized notFound";
        let body = json!({"NeutronError": {"type": "HTTPServiceUnavailable", "message": message}});
        assert_eq!(request(Service::Neutron, &Reply::of(503, body)).kind, Kind::Unavailable);
    }

    #[test]
    fn a_list_that_is_refused_as_malformed_is_not_blamed_on_the_user() {
        let body = json!({"NeutronError": {"type": "HTTPBadRequest", "message": "['tags'] is invalid for filtering"}});
        assert_eq!(of_page(request(Service::Neutron, &Reply::of(400, body)), false).kind, Kind::Platform);
    }

    #[test]
    fn keystones_words_are_never_repeated() {
        let body = json!({"error": {"message": "Invalid input for field 'password'. The value is 'hunter2'."}});
        let error = login(&Reply::of(400, body), false);
        assert_eq!(error.message, "cannot log in: Keystone refused the credentials (400 Bad Request)");
    }
}
