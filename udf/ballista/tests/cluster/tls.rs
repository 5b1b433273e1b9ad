//! Mutual TLS, with certificates that each test makes.

use std::path::Path;
use std::process::Command;

use arrow_flight::Empty;
use arrow_flight::flight_service_client::FlightServiceClient;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};

use crate::minio::free_port;
use crate::{Cluster, FILES, exit_code};

fn flags(certificate: &Path, key: &Path, authority: &Path) -> String {
    format!(
        " --tls-cert {} --tls-key {} --tls-ca {}",
        certificate.display(),
        key.display(),
        authority.display()
    )
}

/// A new authority, and a certificate of its for the loopback address.
struct Credentials {
    authority: String,
    certificate: String,
    key: String,
}

impl Credentials {
    fn new() -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let machine = CertificateParams::new(["127.0.0.1".into()]).unwrap();
        Self {
            authority: authority.pem(),
            certificate: machine.signed_by(&key, &authority).unwrap().pem(),
            key: key.serialize_pem(),
        }
    }

    /// Those of a stranger, who trusts our authority and is unknown to it.
    fn of_stranger(&self) -> Self {
        Self {
            authority: self.authority.clone(),
            ..Self::new()
        }
    }

    /// Saves them, and gives the flags that name the files.
    fn save(&self, cluster: &Cluster, name: &str) -> String {
        let save = |extension, content| {
            let path = cluster.folder.path().join(name).with_extension(extension);
            std::fs::write(&path, content).unwrap();
            path
        };
        flags(
            &save("pem", &self.certificate),
            &save("key", &self.key),
            &save("ca", &self.authority),
        )
    }

    fn without_certificate(&self) -> ClientTlsConfig {
        ClientTlsConfig::new().ca_certificate(Certificate::from_pem(&self.authority))
    }

    fn with_certificate(&self) -> ClientTlsConfig {
        let identity = Identity::from_pem(&self.certificate, &self.key);
        self.without_certificate().identity(identity)
    }
}

fn secure_cluster(credentials: &Credentials) -> Cluster {
    let mut cluster = Cluster::new(None);
    cluster.tls_flags = credentials.save(&cluster, "member");
    cluster.start("");
    cluster
}

/// The query makes the executors fetch each other's results.
fn assert_shuffles(cluster: &Cluster) {
    let query = format!(
        "SELECT count(*) AS texts, sum(n) AS n FROM (SELECT text, count(*) AS n FROM '{}/in/' GROUP BY text)",
        cluster.root
    );
    let query = format!("SET datafusion.execution.target_partitions = 4; {query}");
    assert_eq!(
        cluster.sql(&query),
        format!("texts,n\n{FILES},{}\n", FILES * 2000)
    );
}

#[track_caller]
fn assert_fails(mut command: Command, cause: &str) {
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(1) && output.stdout.is_empty() && message.contains(cause),
        "{command:?}: {message}"
    );
}

/// Whether a gRPC service answers at all. It may well say that it lacks the method.
async fn is_answered(port: u16, tls: Option<ClientTlsConfig>) -> bool {
    let scheme = if tls.is_some() { "https" } else { "http" };
    let mut endpoint = Endpoint::from_shared(format!("{scheme}://127.0.0.1:{port}")).unwrap();
    if let Some(tls) = tls {
        endpoint = endpoint.tls_config(tls).unwrap();
    }
    let mut client = FlightServiceClient::new(endpoint.connect_lazy());
    match client.list_actions(Empty {}).await {
        Ok(_) => true,
        Err(status) => status.code() == tonic::Code::Unimplemented,
    }
}

#[test]
fn work_outlives_an_executor_and_an_executor_ends_with_its_scheduler() {
    let mut cluster = secure_cluster(&Credentials::new());
    assert_shuffles(&cluster);
    cluster.assert_finishes(cluster.encode_alone("alone"), "alone");
    let client = cluster.encode("out");
    cluster.await_shards("out");
    cluster.servers.pop();
    cluster.assert_finishes(client, "out");

    cluster.servers.remove(0);
    assert_eq!(exit_code(&mut cluster.servers[0]), Some(1));
}

#[test]
fn an_executor_that_is_told_to_stop_ends_and_the_other_goes_on() {
    let mut cluster = secure_cluster(&Credentials::new());
    assert_shuffles(&cluster);
    let mut leaving = cluster.servers.pop().unwrap();
    let kill = format!("kill -TERM {}", leaving.0.id());
    let killed = Command::new("sh").args(["-c", &kill]).status().unwrap();
    assert!(killed.success());
    assert_eq!(exit_code(&mut leaving), Some(0));
    assert_shuffles(&cluster);
}

#[test]
fn without_a_certificate_of_the_authority_nobody_gets_anything() {
    let member = Credentials::new();
    let stranger = member.of_stranger();
    let cluster = secure_cluster(&member);

    let scheduler_port = cluster.address.rsplit_once(':').unwrap().1.parse().unwrap();
    for &port in cluster.result_ports.iter().chain([&scheduler_port]) {
        let answers = |tls| cluster.runtime.block_on(is_answered(port, tls));
        assert!(answers(Some(member.with_certificate())));
        assert!(!answers(Some(stranger.with_certificate())));
        assert!(!answers(Some(member.without_certificate())));
        assert!(!answers(None));
    }

    let commands = [
        "sql -c SELECT(1)".into(),
        format!("encode {}", cluster.flags("out")),
        format!(
            "executor --port {} --grpc-port {}",
            free_port(),
            free_port()
        ),
    ];
    let attempts = [
        (String::new(), "pass --tls-cert"),
        (
            stranger.save(&cluster, "stranger"),
            "certificates of one authority",
        ),
    ];
    for command in commands {
        for (flags, advice) in &attempts {
            let words = format!("{command} --scheduler {}{flags}", cluster.address);
            assert_fails(cluster.stranger(&words), advice);
        }
    }
    assert!(!cluster.folder.path().join("out").exists());
}

#[test]
fn a_server_that_would_be_open_or_has_bad_files_does_not_start() {
    let cluster = Cluster::new(None);
    let credentials = Credentials::new();
    let with_another_key = Credentials {
        key: Credentials::new().key,
        ..credentials
    };
    let bad_flags = with_another_key.save(&cluster, "bad");
    for server in [
        "scheduler".into(),
        format!("executor --scheduler 127.0.0.1:{}", free_port()),
    ] {
        // Without an external host, it could not listen there even if it did not refuse.
        assert_fails(
            cluster.stranger(&format!("{server} --bind-host 0.0.0.0")),
            "or --insecure",
        );
        assert_fails(cluster.stranger(&format!("{server}{bad_flags}")), "bad.key");
    }
}

#[test]
#[ignore = "needs openssl on the PATH"]
fn the_cluster_page_makes_certificates_that_work() {
    let page = include_str!("../../../../docs/cluster.md");
    let script = page
        .split("```sh\n")
        .find(|block| block.starts_with("openssl"))
        .unwrap();
    let script = script
        .split("```")
        .next()
        .unwrap()
        .replace("10.0.0.1", "127.0.0.1");
    let mut cluster = Cluster::new(None);
    let folder = cluster.folder.path();
    let made = Command::new("sh")
        .args(["-ec", &script])
        .current_dir(folder)
        .output()
        .unwrap();
    assert!(made.status.success(), "{made:?}");
    cluster.tls_flags = flags(
        &folder.join("machine.pem"),
        &folder.join("machine.key"),
        &folder.join("ca.pem"),
    );
    cluster.start("");
    assert_shuffles(&cluster);
}
