//! Whose certificates a cloud may present.
//!
//! Operators bring the certificates that have worked with Go's `crypto/x509`, which accepts more than rustls.
//! So rustls judges first, and what it refuses is judged again by Go's rules, in `private.rs`.

mod bundle;
mod private;

use std::sync::Arc;

use reqwest::ClientBuilder;
use tokio_rustls::rustls::{
    self, ClientConfig, DigitallySignedStruct, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms, aws_lc_rs},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};

use crate::{Kind, Result};
use bundle::Bundle;

/// Which server certificates a client accepts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Trust {
    SystemRoots,
    /// A PEM bundle, which replaces the system's roots.
    Only(String),
    /// No certificate is checked.
    Anyone,
}

impl Trust {
    /// Configures a client to accept these certificates.
    pub fn apply(&self, builder: ClientBuilder) -> Result<ClientBuilder> {
        let bundle = match self {
            Self::Anyone => return Ok(builder.tls_danger_accept_invalid_certs(true)),
            Self::SystemRoots => Bundle::of_system(),
            Self::Only(pem) => {
                Bundle::from_pem(pem).ok_or_else(|| Kind::Configuration.because("holds no usable PEM certificate"))?
            }
        };
        let provider = Arc::new(aws_lc_rs::default_provider());
        let verifier = Verifier { bundle, algorithms: provider.signature_verification_algorithms };
        let mut config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| Kind::Platform.because(error))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth();
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(builder.tls_backend_preconfigured(config))
    }
}

#[derive(Debug)]
struct Verifier {
    bundle: Bundle,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        server: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let parsed = ParsedCertificate::try_from(server)?;
        let authorities = &self.bundle.authorities;
        let verdict =
            verify_server_cert_signed_by_trust_anchor(&parsed, authorities, intermediates, now, self.algorithms.all);
        if let Err(refusal) = verdict {
            if !private::is_vouched_for(server, intermediates, &self.bundle, now, &self.algorithms) {
                return Err(private::reword(refusal));
            }
            private::check_dates_and_purpose(server, now)?;
        }
        if !private::has_wildcard_for(server, name) {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        server: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, server, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        server: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, server, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
