//! Which certificates a cloud may present: those that Go's `crypto/x509` accepts for the same bundle.

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, GeneralSubtree, IsCa,
    KeyPair, NameConstraints, date_time_ymd,
};
use serde_json::json;
use trowel_sandbox::Tls;

use super::PASSING;
use crate::support::{cloud::Cloud, world::World};

type Certificate = CertifiedIssuer<'static, KeyPair>;

const HOST: &str = "127.0.0.1";

/// What `openssl req -x509` makes by default, for a server as well as for an authority.
fn with_ca_flag(common_name: &str) -> CertificateParams {
    CertificateParams::new([HOST.to_owned()]).map(|params| flagged(params, common_name)).unwrap()
}

fn flagged(mut params: CertificateParams, common_name: &str) -> CertificateParams {
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}

fn plain_server() -> CertificateParams {
    CertificateParams::new([HOST.to_owned()]).unwrap()
}

fn changed(mut params: CertificateParams, change: impl FnOnce(&mut CertificateParams)) -> CertificateParams {
    change(&mut params);
    params
}

fn self_signed(params: CertificateParams) -> Certificate {
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

fn issued(params: CertificateParams, issuer: &Certificate) -> Certificate {
    CertifiedIssuer::signed_by(params, KeyPair::generate().unwrap(), issuer).unwrap()
}

/// A Shoot on a cloud that presents `chain`, with `bundle` as the CloudProfile's CA.
async fn world_with(chain: &[&Certificate], bundle: &str) -> World {
    let certificate_pem = chain.iter().map(|certificate| certificate.pem()).collect();
    let tls = Tls { certificate_pem, key_pem: chain[0].key().serialize_pem() };
    let mut world = World::on(Cloud::simulated_with(|options| options.tls = Some(tls)).await).await;
    world.shoot.profile(json!({"keystoneCACert": bundle}));
    world
}

async fn accepted(chain: &[&Certificate], bundle: &str) {
    world_with(chain, bundle).await.reconcile().await;
}

async fn refused(chain: &[&Certificate], bundle: &str, cause: &str) {
    world_with(chain, bundle).await.reconcile_fails(PASSING, &format!("invalid peer certificate: {cause}")).await;
}

#[tokio::test]
async fn a_certificate_that_is_itself_in_the_bundle_is_trusted() {
    let server = self_signed(with_ca_flag("keystone"));
    accepted(&[&server], &server.pem()).await;

    let authority = self_signed(with_ca_flag("authority"));
    let server = issued(plain_server(), &authority);
    accepted(&[&server], &server.pem()).await;
    accepted(&[&server, &authority], &server.pem()).await;
}

#[tokio::test]
async fn its_name_dates_and_purpose_are_still_checked() {
    let elsewhere = flagged(CertificateParams::new(["keystone.example".to_owned()]).unwrap(), "keystone");
    let server = || with_ca_flag("keystone");
    let cases = [
        (elsewhere, "certificate not valid for name"),
        (changed(server(), |it| it.not_after = date_time_ymd(2020, 1, 1)), "Expired"),
        (changed(server(), |it| it.not_before = date_time_ymd(3000, 1, 1)), "NotValidYet"),
        (changed(server(), |it| it.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth]), "InvalidPurpose"),
    ];
    futures::future::join_all(cases.map(async |(params, cause)| {
        let server = self_signed(params);
        refused(&[&server], &server.pem(), cause).await;
    }))
    .await;
}

#[tokio::test]
async fn damaged_blocks_and_other_text_in_a_bundle_are_skipped() {
    let authority = self_signed(with_ca_flag("authority"));
    let server = issued(plain_server(), &authority);
    let block = |content: &str| format!("-----BEGIN CERTIFICATE-----\n{content}\n-----END CERTIFICATE-----\n");
    let damage = [block("AAAA"), block("not base64!"), "# A comment\n-----BEGIN CERTIFICATE-----\nMIIB\n".to_owned()];
    let bundle = [damage.concat(), authority.pem().replace('\n', "\r\n"), damage.concat()].concat();
    accepted(&[&server], &bundle).await;
}

#[tokio::test]
async fn an_issued_certificate_may_have_the_ca_flag_or_any_purpose() {
    let authority = self_signed(with_ca_flag("authority"));
    let intermediate = issued(with_ca_flag("intermediate"), &authority);
    let any_purpose = changed(plain_server(), |it| it.extended_key_usages = vec![ExtendedKeyUsagePurpose::Any]);
    accepted(&[&issued(with_ca_flag("keystone"), &authority)], &authority.pem()).await;
    accepted(&[&issued(with_ca_flag("keystone"), &intermediate), &intermediate], &authority.pem()).await;
    accepted(&[&issued(any_purpose, &intermediate)], &intermediate.pem()).await;
}

#[tokio::test]
async fn a_certificate_that_nobody_in_the_bundle_may_vouch_for_is_refused() {
    let authority = self_signed(with_ca_flag("authority"));
    let impostor = self_signed(with_ca_flag("authority"));
    let other_server = issued(plain_server(), &authority);
    let expired = issued(changed(with_ca_flag("expired"), |it| it.not_after = date_time_ymd(2020, 1, 1)), &authority);
    let last = self_signed(changed(with_ca_flag("last"), |it| it.is_ca = IsCa::Ca(BasicConstraints::Constrained(0))));
    let below_last = issued(with_ca_flag("below"), &last);
    let limited = self_signed(changed(with_ca_flag("limited"), |it| {
        let excluded_subtrees = vec![GeneralSubtree::IpAddress("127.0.0.0/8".parse().unwrap())];
        it.name_constraints = Some(NameConstraints { permitted_subtrees: Vec::new(), excluded_subtrees });
    }));
    let issuers_and_bundles = [
        (&impostor, &authority),
        (&other_server, &authority),
        (&other_server, &other_server),
        (&expired, &authority),
        (&below_last, &last),
        (&limited, &limited),
    ];
    futures::future::join_all(issuers_and_bundles.map(async |(issuer, trusted)| {
        refused(&[&issued(with_ca_flag("keystone"), issuer), issuer], &trusted.pem(), "UnknownIssuer").await;
    }))
    .await;
    refused(&[&impostor], &authority.pem(), "UnknownIssuer").await;
    let with_own_name = changed(plain_server(), |it| it.distinguished_name.push(DnType::CommonName, "keystone"));
    refused(&[&issued(with_own_name, &other_server)], &other_server.pem(), "UnknownIssuer").await;
}
