//! What an AWS error reply means. Its code decides, not its status: EC2 reports a missing group, a
//! spent quota and a malformed request all as 400. A reply with no code comes from a proxy.

use std::time::Duration;

use serde::Deserialize;
use trowel_api::text::printable;
use trowel_cloud::{Error, Kind, http::Reply};

use super::Service;

/// EC2 wraps the error once more than IAM and STS do.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Body {
    errors: Option<Errors>,
    error: Option<Fault>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Errors {
    error: Vec<Fault>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Fault {
    code: String,
    #[serde(default)]
    message: String,
}

/// The codes that AWS's SDKs take for throttling. EC2 sends its own with 503, and IAM with 400.
const THROTTLING: [&str; 9] = [
    "RequestLimitExceeded",
    "Throttling",
    "ThrottlingException",
    "ThrottledException",
    "RequestThrottled",
    "RequestThrottledException",
    "EC2ThrottledException",
    "TooManyRequestsException",
    "SlowDown",
];

/// Without a delay, clusters that retry at once would keep each other throttled.
const RETRY_DELAY: Duration = Duration::from_secs(1);

pub fn is_throttled(reply: &Reply) -> bool {
    !reply.status.is_success() && fault(reply).is_some_and(|fault| THROTTLING.contains(&fault.code.as_str()))
}

pub fn is_from_aws(reply: &Reply) -> bool {
    fault(reply).is_some()
}

fn fault(reply: &Reply) -> Option<Fault> {
    if !reply.body.is_null() {
        return fault_in_json(reply);
    }
    let body: Body = quick_xml::de::from_str(&reply.text).ok()?;
    body.error.or_else(|| body.errors?.error.into_iter().next())
}

/// EFS has its own codes in the body, and those that all services share in a header, as `Code:namespace`.
fn fault_in_json(reply: &Reply) -> Option<Fault> {
    let body = &reply.body;
    let header = || reply.headers.get("x-amzn-errortype")?.to_str().ok()?.split(':').next();
    let code = body["ErrorCode"].as_str().or_else(header)?;
    let message = body["Message"].as_str().or(body["message"].as_str()).unwrap_or_default();
    Some(Fault { code: code.to_owned(), message: message.to_owned() })
}

pub fn request(service: Service, reply: &Reply) -> Error {
    let Some(Fault { code, message }) = fault(reply) else {
        let kind = if reply.status == 429 { Kind::Waiting } else { Kind::Unavailable };
        return Error {
            retry_after: reply.retry_after(),
            ..kind.because(format!("{service} answered {}", reply.status))
        };
    };
    // EC2 has a code for a wrong clock. IAM and STS say it only in words.
    let is_skewed = ["Signature expired", "Signature not yet current"].iter().any(|start| message.starts_with(start));
    // It is gardenlet that renews a workload identity's token, and not the user.
    let is_unrenewed = service == Service::Sts && code == "ExpiredTokenException";
    let kind = if is_skewed || is_unrenewed { Kind::Platform } else { kind(reply.status.as_u16(), &code) };
    let code = printable(&code, 100);
    let error = kind.because(match kind {
        // These messages can repeat the request, with its session token.
        Kind::Unauthenticated => format!("{service} refused the credentials ({code})"),
        _ => format!("{service} answered {code}: {}", printable(without_encoded_part(&message), 400)),
    });
    let default_delay = (kind == Kind::Waiting).then_some(RETRY_DELAY);
    let retry_after = reply.retry_after().or(default_delay);
    Error { retry_after, ..error }
}

/// The encoded part differs each time, and so would make every repeat of a failure look new.
fn without_encoded_part(message: &str) -> &str {
    message.split(" Encoded authorization failure message").next().unwrap_or_default()
}

fn kind(status: u16, code: &str) -> Kind {
    match code {
        _ if THROTTLING.contains(&code) => Kind::Waiting,
        "RequestTimeout" | "RequestTimeoutException" => Kind::Unavailable,
        // STS calls a token invalid also when it cannot fetch the issuer's keys for a moment.
        "IDPCommunicationError" | "InvalidIdentityToken" => Kind::Unavailable,
        "PriorRequestNotComplete"
        | "ConcurrentModification"
        | "ConcurrentTagAccess"
        | "IncorrectState"
        | "IncorrectFileSystemLifeCycleState"
        | "IncorrectMountTargetState"
        | "EntityTemporarilyUnmodifiable" => Kind::Waiting,
        "AuthFailure"
        | "SignatureDoesNotMatch"
        | "InvalidClientTokenId"
        | "IncompleteSignature"
        | "ExpiredToken"
        | "ExpiredTokenException"
        | "InvalidSignatureException"
        | "UnrecognizedClientException"
        | "MissingAuthenticationToken" => Kind::Unauthenticated,
        "AccessDenied" | "AccessDeniedException" | "UnauthorizedOperation" | "OptInRequired" | "Blocked" => {
            Kind::Unauthorized
        }
        "DependencyViolation" | "DeleteConflict" | "CannotDelete" | "PendingVerification" => Kind::Blocked,
        "InsufficientFreeAddressesInSubnet" | "NoFreeAddressesInSubnet" => Kind::Blocked,
        "InsufficientAddressCapacity" => Kind::Depleted,
        // Our clock is wrong.
        "RequestExpired" => Kind::Platform,
        "NoSuchEntity" | "Gateway.NotAttached" => Kind::Gone,
        "Resource.AlreadyAssociated" | "InvalidSubnet.Conflict" | "MountTargetConflict" => Kind::Exists,
        // An earlier request with this token had other parameters, and its resource is yet to be listed.
        "IdempotentParameterMismatch" => Kind::Exists,
        _ if code.ends_with("AlreadyExists") => Kind::Exists,
        _ if code.ends_with("NotFound") => Kind::Gone,
        _ if code.ends_with("InUse") => Kind::Blocked,
        _ if code.ends_with(".Duplicate") => Kind::Exists,
        _ if code.ends_with("LimitExceeded") => Kind::Quota,
        _ if status == 400 => Kind::Configuration,
        _ => Kind::Unavailable,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(status: u16, text: &str) -> Error {
        request(Service::Ec2, &Reply::of(status, text))
    }

    fn ec2(code: &str, message: &str) -> String {
        format!("<Response><Errors><Error><Code>{code}</Code><Message>{message}</Message></Error></Errors></Response>")
    }

    #[test]
    fn the_code_decides_in_either_wrapping() {
        let iam = "<ErrorResponse><Error><Type>Sender</Type><Code>NoSuchEntity</Code></Error></ErrorResponse>";
        assert_eq!(error(404, iam).kind, Kind::Gone);
        assert_eq!(error(503, &ec2("RequestLimitExceeded", "")).kind, Kind::Waiting);
        assert_eq!(error(400, &ec2("TagLimitExceeded", "")).kind, Kind::Quota);
        assert_eq!(error(500, &ec2("InternalError", "NoSuchEntity not found")).kind, Kind::Unavailable);
        assert_eq!(error(404, "<html>NoSuchEntity</html>").kind, Kind::Unavailable);
    }

    #[test]
    fn a_refused_signature_is_not_quoted() {
        let refusal = error(403, &ec2("SignatureDoesNotMatch", "x-amz-security-token:hunter2"));
        assert_eq!(refusal.message, "EC2 refused the credentials (SignatureDoesNotMatch)");
        assert_eq!(
            error(403, &ec2("SignatureDoesNotMatch", "Signature expired: 1 is now earlier than 2")).kind,
            Kind::Platform
        );
    }

    #[test]
    fn deep_nesting_is_no_fault_of_ours() {
        let nested = format!("<R>{}{}</R>", "<Errors>".repeat(100_000), "</Errors>".repeat(100_000));
        assert_eq!(error(400, &nested).kind, Kind::Unavailable);
    }
}
