//! Certificates that no public authority would issue, but that private clouds have and Go accepts:
//!
//! - The server's certificate is itself in the bundle.
//! - It says `CA:TRUE`, which is the default of `openssl req -x509`.
//! - It, or its issuer, is for "any" extended key usage.
//! - Its name is a wildcard right under a top-level domain, such as `*.internal`.

use tokio_rustls::rustls::{
    CertificateError, Error,
    crypto::WebPkiSupportedAlgorithms,
    pki_types::{CertificateDer, ServerName, UnixTime},
};
use x509_parser::{
    certificate::X509Certificate,
    extensions::{GeneralName, ParsedExtension},
};

use super::bundle::{Bundle, may_issue, parse};

/// Bounds the signatures that a server can make us check.
const MAX_INTERMEDIATES: usize = 8;

/// Whether the bundle holds the server's certificate, or an authority that a chain of signatures leads to.
pub fn is_vouched_for(
    server: &CertificateDer<'_>,
    intermediates: &[CertificateDer<'_>],
    bundle: &Bundle,
    now: UnixTime,
    algorithms: &WebPkiSupportedAlgorithms,
) -> bool {
    if bundle.certificates.iter().any(|trusted| trusted == server) {
        return true;
    }
    let roots: Vec<_> = bundle.certificates.iter().filter_map(parse).collect();
    let mut unused: Vec<_> = intermediates.iter().take(MAX_INTERMEDIATES).filter_map(parse).collect();
    // An X.509 v1 certificate cannot say that it belongs to an authority, so it counts as one only in the bundle.
    unused.retain(|intermediate| intermediate.is_ca());

    // Goes up one level of issuers at a time. Each intermediate is used once, so the loop ends.
    let mut level = Vec::from_iter(parse(server));
    let mut intermediates_below = 0;
    while !level.is_empty() {
        let continues_chain = |issuer: &X509Certificate<'_>| {
            level.iter().any(|subject| {
                subject.issuer().as_raw() == issuer.subject().as_raw()
                    && is_fit_issuer(issuer, intermediates_below, now)
                    && has_signed(issuer, subject, algorithms)
            })
        };
        if roots.iter().any(continues_chain) {
            return true;
        }
        (level, unused) = unused.into_iter().partition(continues_chain);
        intermediates_below += 1;
    }
    false
}

pub fn check_dates_and_purpose(server: &CertificateDer<'_>, now: UnixTime) -> Result<(), CertificateError> {
    check(&parse(server).ok_or(CertificateError::BadEncoding)?, now)
}

/// Whether the certificate is for `*.` and the name without its first label.
pub fn has_wildcard_for(server: &CertificateDer<'_>, name: &ServerName<'_>) -> bool {
    let ServerName::DnsName(name) = name else { return false };
    let Some((_, domain)) = name.as_ref().trim_end_matches('.').split_once('.') else { return false };
    let Some(certificate) = parse(server) else { return false };
    let Ok(Some(names)) = certificate.subject_alternative_name() else { return false };
    let wildcard = format!("*.{domain}");
    let mut names = names.value.general_names.iter();
    names.any(|listed| matches!(listed, GeneralName::DNSName(listed) if listed.eq_ignore_ascii_case(&wildcard)))
}

/// rustls objects to `CA:TRUE` before it looks for an issuer. Here the missing issuer is the only fault.
pub fn reword(refusal: Error) -> Error {
    match &refusal {
        Error::InvalidCertificate(CertificateError::Other(cause)) if cause.to_string() == "CaUsedAsEndEntity" => {
            CertificateError::UnknownIssuer.into()
        }
        _ => refusal,
    }
}

fn is_fit_issuer(issuer: &X509Certificate<'_>, intermediates_below: u32, now: UnixTime) -> bool {
    let allows = issuer.extensions().iter().all(|extension| match extension.parsed_extension() {
        ParsedExtension::BasicConstraints(constraints) => {
            constraints.path_len_constraint.is_none_or(|limit| intermediates_below <= limit)
        }
        ParsedExtension::KeyUsage(usage) => usage.key_cert_sign(),
        ParsedExtension::ExtendedKeyUsage(_) | ParsedExtension::SubjectAlternativeName(_) => true,
        // An authority that is limited to certain names is left to rustls, which enforces that.
        ParsedExtension::NameConstraints(_) | ParsedExtension::ParseError { .. } => false,
        _ => !extension.critical,
    });
    allows && may_issue(issuer) && check(issuer, now).is_ok()
}

/// Checks the dates and the purpose, which every certificate of a chain must pass.
fn check(certificate: &X509Certificate<'_>, now: UnixTime) -> Result<(), CertificateError> {
    let now = i64::try_from(now.as_secs()).unwrap_or(i64::MAX);
    if now < certificate.validity().not_before.timestamp() {
        return Err(CertificateError::NotValidYet);
    }
    if now > certificate.validity().not_after.timestamp() {
        return Err(CertificateError::Expired);
    }
    match certificate.extended_key_usage() {
        Ok(None) => Ok(()),
        Ok(Some(usage)) if usage.value.server_auth || usage.value.any => Ok(()),
        _ => Err(CertificateError::InvalidPurpose),
    }
}

fn has_signed(
    issuer: &X509Certificate<'_>,
    subject: &X509Certificate<'_>,
    algorithms: &WebPkiSupportedAlgorithms,
) -> bool {
    let key = &issuer.public_key().subject_public_key.data;
    let signed = subject.tbs_certificate.as_ref();
    let signature = &subject.signature_value.data;
    algorithms.all.iter().any(|algorithm| algorithm.verify_signature(key, signed, signature).is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_stands_for_exactly_one_label() {
        let made = rcgen::generate_simple_self_signed(["*.Internal".to_owned()]).unwrap();
        let covers = |name: &str| has_wildcard_for(made.cert.der(), &ServerName::try_from(name).unwrap());
        assert!(covers("keystone.internal") && covers("nova.internal."));
        assert!(!covers("internal") && !covers("a.b.internal") && !covers("keystone.example") && !covers("10.0.0.1"));
    }
}
