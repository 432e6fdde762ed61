//! Mutual TLS between a caller and `trowel serve`.

use trowel_api::{
    address::Link,
    call_loop::describe,
    client::Client,
    tls::{Files, Tls},
};

use crate::support::{
    assert_contains,
    certificates::{Authority, CALLER, TlsFiles},
    eventually,
    process::{Daemon, Ran, run, trowel},
};

const SPIFFE: &str = "spiffe://seed/ns/trowel/sa/shim";

/// Returns it with its URL.
async fn serve(files: &TlsFiles) -> (Daemon, String) {
    let tls = files.flags();
    let callers = format!("--allowed-callers={CALLER},{SPIFFE}");
    let flags = [&tls[0], &tls[1], &tls[2], &callers, "--metrics-listen=127.0.0.1:0", "--tls-server-name=127.0.0.1"];
    let (service, address) = Daemon::service("127.0.0.1:0", &flags).await;
    (service, format!("https://{address}"))
}

fn client(url: &str, files: &TlsFiles) -> Client {
    let [certificate, key, authority] = ["cert", "key", "ca"].map(|file| files.path(file).into());
    let tls = Tls::follow(Files { certificate, key, authority }).unwrap();
    Client::with(url, Link::Tls { tls, server_name: None }).unwrap()
}

async fn ask(client: &Client) -> Result<(), String> {
    client.providers().await.map(drop).map_err(|status| describe(&status))
}

/// Needs no cloud.
async fn migrate(url: &str, flags: &[String]) -> Ran {
    run(trowel(&["migrate", "-f", "examples/openstack.yaml", "--service", url]).args(flags), "").await
}

#[tokio::test]
async fn only_an_allowed_name_from_the_right_authority_may_call() {
    let authority = Authority::new();
    let other = Authority::new();
    let own = authority.issue("127.0.0.1");
    let (service, url) = serve(&own).await;
    // One that connects and says nothing keeps nobody out.
    let _mute = tokio::net::TcpStream::connect(&url["https://".len()..]).await.unwrap();
    for name in [CALLER, SPIFFE] {
        migrate(&url, &authority.issue(name).flags()).await.exited(0);
    }

    let stranger = migrate(&url, &authority.issue("other.trowel").flags()).await.exited(1);
    assert_contains(stranger.stdout, r#"(PermissionDenied): none of the certificate's names ["other.trowel"] is in"#);
    let [forged, expired] = [(); 2].map(|()| authority.issue(CALLER));
    other.renew(&forged, CALLER, 2100);
    authority.renew(&expired, CALLER, 2020);
    for (files, cause) in [(forged, "UnknownIssuer"), (expired, "expired")] {
        migrate(&url, &files.flags()).await.exited(1);
        service.said(cause).await;
    }
    migrate(&url.replace("https", "http"), &[]).await.exited(1);
    assert_contains(
        service.probe("/metrics").await,
        r#"trowel_calls_total{kind="Infrastructure",operation="migrate",result="done"} 2"#,
    );
}

#[tokio::test]
async fn a_replica_is_ready_only_while_its_certificate_is_valid() {
    let authority = Authority::new();
    let own = authority.issue("127.0.0.1");
    authority.renew(&own, "127.0.0.1", 2020);
    let (service, _) = serve(&own).await;
    service.until_unready("its certificate has expired").await;
    authority.renew(&own, "another.trowel", 2100);
    service.until_unready("its certificate does not bear the name 127.0.0.1").await;
    authority.renew(&own, "127.0.0.1", 2100);
    service.until_ready().await;
}

#[tokio::test]
async fn calls_that_queue_for_a_frozen_replica_give_it_up_together() {
    let authority = Authority::new();
    let mute = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let caller = authority.issue(CALLER);
    let client = client(&format!("https://{}", mute.local_addr().unwrap()), &caller);
    let mut connections = Vec::new();
    let listen = async {
        loop {
            connections.push(mute.accept().await.unwrap());
        }
    };
    tokio::select! {
        replies = futures::future::join_all([(); 20].map(|()| ask(&client))) => assert!(replies.iter().all(Result::is_err)),
        () = listen => {}
    }
    assert!(connections.len() < 5, "{}", connections.len());
}

#[tokio::test]
async fn a_caller_checks_the_services_name_and_authority() {
    let authority = Authority::new();
    let own = authority.issue("service.trowel");
    let caller = authority.issue(CALLER);
    let (_service, url) = serve(&own).await;
    assert_contains(migrate(&url, &caller.flags()).await.exited(1).stdout, r#"not valid for name "127.0.0.1""#);
    let named = [&caller.flags()[..], &["--tls-server-name=service.trowel".to_owned()]].concat();
    migrate(&url, &named).await.exited(0);
    caller.trust(&[&Authority::new()]);
    assert_contains(migrate(&url, &named).await.exited(1).stdout, "UnknownIssuer");
}

#[tokio::test]
async fn both_sides_move_to_a_new_authority_while_they_run() {
    let old = Authority::new();
    let new = Authority::new();
    let own = old.issue("127.0.0.1");
    let renewed = old.issue(CALLER);
    let forgotten = old.issue(CALLER);
    let (service, url) = serve(&own).await;
    let [following, staying] = [&renewed, &forgotten].map(|files| client(&url, files));
    assert_eq!([ask(&following).await, ask(&staying).await], [Ok(()), Ok(())]);

    own.write("key", &renewed.read("key"));
    service.said("keeping the certificates in use").await;
    ask(&client(&url, &renewed)).await.unwrap();

    for (files, name) in [(&own, "127.0.0.1"), (&renewed, CALLER)] {
        new.renew(files, name, 2101);
        files.trust(&[&new]);
    }
    // Its connection is still open.
    eventually("a refusal", async || {
        ask(&staying).await.err().filter(|it| it.contains("PermissionDenied")).ok_or_else(String::new)
    })
    .await;
    eventually("the renewed caller", async || ask(&following).await).await;
    assert_contains(service.probe("/metrics").await, "trowel_tls_certificate_expiry_timestamp_seconds 4133980800\n");
}

#[tokio::test]
async fn files_as_editors_save_them_work_and_bad_ones_are_named_but_not_quoted() {
    let authority = Authority::new();
    let own = authority.issue("127.0.0.1");
    let caller = authority.issue(CALLER);
    for (files, file) in [&own, &caller].into_iter().flat_map(|it| ["cert", "key", "ca"].map(|file| (it, file))) {
        files.write(file, &format!("\u{feff}{}\r\n# the end", files.read(file).replace('\n', "\r\n")));
    }
    let (_service, url) = serve(&own).await;
    migrate(&url, &caller.flags()).await.exited(0);
    assert_contains(
        migrate(&url.replace("https", "http"), &caller.flags()).await.exited(1).stderr,
        "for an https:// URL",
    );
    assert_contains(
        run(trowel(&["serve"]).args(own.flags()), "").await.exited(1).stderr,
        "--allowed-callers: is required",
    );

    let key = own.read("key");
    for (file, text, cause) in [
        ("ca", "", "ca: holds no PEM certificate"),
        ("key", &key, "key: is not a usable key for"),
        ("key", &key[..100], "key: holds no unencrypted PEM private key"),
        ("cert", &key, "cert: holds no PEM certificate"),
    ] {
        caller.write(file, text);
        let said = migrate(&url, &caller.flags()).await.exited(1).stderr;
        assert_contains(&said, cause);
        assert!(!said.contains(key.lines().nth(1).unwrap().trim()));
    }
}
