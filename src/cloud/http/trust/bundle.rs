//! The certificates that an operator has said to trust.

use tokio_rustls::rustls::{RootCertStore, pki_types::CertificateDer};
use trowel_api::text::from_base64;
use x509_parser::{certificate::X509Certificate, parse_x509_certificate, x509::X509Version};

#[derive(Debug)]
pub struct Bundle {
    /// Each of these is trusted for its own names.
    pub certificates: Vec<CertificateDer<'static>>,
    /// Those among them that may vouch for other certificates.
    pub authorities: RootCertStore,
}

impl Bundle {
    /// It may be empty, since a cloud that is reached without TLS needs none.
    pub fn of_system() -> Self {
        let found = rustls_native_certs::load_native_certs();
        for error in &found.errors {
            tracing::warn!("cannot read some of the system's certificate authorities: {error}");
        }
        Self::new(found.certs)
    }

    /// `None` if it holds no certificate.
    pub fn from_pem(pem: &str) -> Option<Self> {
        let bundle = Self::new(certificate_blocks(pem));
        if bundle.certificates.is_empty() { None } else { Some(bundle) }
    }

    fn new(mut certificates: Vec<CertificateDer<'static>>) -> Self {
        certificates.retain(|certificate| parse(certificate).is_some());
        let issuers = certificates.iter().filter(|der| parse(der).is_some_and(|parsed| may_issue(&parsed)));
        let mut authorities = RootCertStore::empty();
        authorities.add_parsable_certificates(issuers.cloned());
        Self { certificates, authorities }
    }
}

pub fn parse<'a>(der: &'a CertificateDer<'_>) -> Option<X509Certificate<'a>> {
    parse_x509_certificate(der).ok().map(|(_, certificate)| certificate)
}

/// A server's certificate in the bundle vouches for that server alone.
pub fn may_issue(certificate: &X509Certificate<'_>) -> bool {
    certificate.is_ca() || certificate.version() == X509Version::V1
}

/// As in Go, a damaged block is skipped, and spoils none of the others.
fn certificate_blocks(pem: &str) -> Vec<CertificateDer<'static>> {
    let mut blocks = Vec::new();
    let mut open_block: Option<String> = None;
    for line in pem.trim_start_matches('\u{feff}').lines() {
        match line.trim() {
            "-----BEGIN CERTIFICATE-----" => open_block = Some(String::new()),
            "-----END CERTIFICATE-----" => {
                let decoded = open_block.take().and_then(|base64| from_base64(&base64));
                blocks.extend(decoded.map(CertificateDer::from));
            }
            text => {
                if let Some(base64) = &mut open_block {
                    base64.extend(text.split_ascii_whitespace());
                }
            }
        }
    }
    blocks
}

#[cfg(test)]
mod tests {
    use base64::{Engine, prelude::BASE64_STANDARD};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_whole_block_is_found_among_any_damage(
            content in prop::collection::vec(any::<u8>(), 1..90),
            damage in "(-----(BEGIN|END) CERTIFICATE-----\n|[A-Z=!é ]{0,9}\n?){0,8}",
            line_end in "\r?\n",
        ) {
            let base64 = BASE64_STANDARD.encode(&content);
            let lines = [&damage, "-----BEGIN CERTIFICATE-----", &base64, "-----END CERTIFICATE-----", &damage];
            prop_assert!(certificate_blocks(&lines.join(&line_end)).contains(&CertificateDer::from(content)));
        }
    }
}
