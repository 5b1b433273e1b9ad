//! A MinIO server on loopback, for one test. It needs `minio` on the PATH.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder};

/// A process that ends with its test.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn free_port() -> u16 {
    // Below the range that the system gives to connections, which could take the port before its server does.
    static TRIED: AtomicU16 = AtomicU16::new(0);
    let next = || 20_000 + (std::process::id() % 100) as u16 * 100 + TRIED.fetch_add(1, Relaxed);
    std::iter::repeat_with(next)
        .find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        .unwrap()
}

pub fn wait_until(what: &str, mut is_done: impl FnMut() -> bool) {
    let done = (0..12_000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        is_done()
    });
    assert!(done, "gave up waiting for {what}");
}

pub struct Minio {
    port: u16,
    _process: Process,
    _data: tempfile::TempDir,
}

impl Minio {
    /// Starts a server with an empty bucket named `bucket`.
    pub fn start() -> Self {
        Self::start_in("us-east-1")
    }

    /// The same, in a region that its clients are not told of.
    pub fn start_in(region: &str) -> Self {
        let data = tempfile::tempdir().unwrap();
        let port = free_port();
        std::fs::create_dir(data.path().join("bucket")).unwrap();
        let process = Command::new("minio")
            .args([
                "server",
                data.path().to_str().unwrap(),
                "--address",
                &format!("127.0.0.1:{port}"),
            ])
            .envs([
                ("MINIO_ROOT_USER", "testkey"),
                ("MINIO_ROOT_PASSWORD", "testsecret"),
                ("MINIO_SITE_REGION", region),
            ])
            .envs([
                ("MINIO_UPDATE", "off"),
                ("MINIO_BROWSER", "off"),
                ("MINIO_CALLHOME_ENABLE", "off"),
            ])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        let server = Self {
            port,
            _process: Process(process.expect("minio is on the PATH")),
            _data: data,
        };
        wait_until("MinIO", || {
            server.health().is_ok_and(|answer| answer.contains(" 200 "))
        });
        server
    }

    fn health(&self) -> std::io::Result<String> {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port))?;
        let mut answer = String::new();
        stream.write_all(b"GET /minio/health/cluster HTTP/1.0\r\nHost: localhost\r\n\r\n")?;
        stream.read_to_string(&mut answer).map(|_| answer)
    }

    pub fn environment(&self) -> Vec<(&'static str, String)> {
        let fixed = [
            ("AWS_ACCESS_KEY_ID", "testkey"),
            ("AWS_SECRET_ACCESS_KEY", "testsecret"),
            ("AWS_REGION", "us-east-1"),
        ];
        fixed
            .into_iter()
            .map(|(name, value)| (name, value.into()))
            .chain([("AWS_ENDPOINT", format!("http://127.0.0.1:{}", self.port))])
            .collect()
    }

    pub fn client(&self) -> AmazonS3 {
        self.builder().build().unwrap()
    }

    pub fn builder(&self) -> AmazonS3Builder {
        let configure = |builder: AmazonS3Builder, (name, value): (&str, String)| {
            builder.with_config(name.to_lowercase().parse().unwrap(), value)
        };
        self.environment()
            .into_iter()
            .fold(AmazonS3Builder::new(), configure)
            .with_bucket_name("bucket")
            .with_allow_http(true)
    }
}
