//! Nodes, clients and peers under TLS.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    time::Duration,
};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use roostdb_client::{
    Tls,
    rustls::{ClientConfig, ClientConnection, StreamOwned},
};
use tempfile::TempDir;

use crate::common::{Deployment, Node, eventually, free_ports, roostdb};

/// A new authority, and a certificate from it.
struct Certificates(TempDir);

impl Certificates {
    fn new(host: &str) -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "test authority");
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let (key, named) = (KeyPair::generate().unwrap(), CertificateParams::new([host.into()]));
        let certificate = named.unwrap().signed_by(&key, &authority).unwrap();
        let files = Self(tempfile::tempdir().unwrap());
        for (name, pem) in
            [("ca", authority.pem()), ("cert", certificate.pem()), ("key", key.serialize_pem())]
        {
            fs::write(files.path(name), pem).unwrap();
        }
        files
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    fn flag(&self, name: &str) -> String {
        format!("--tls-{name}={}", self.path(name))
    }

    fn node(&self) -> Node {
        Node::start(&[&self.flag("cert"), &self.flag("key"), &self.flag("ca")])
    }

    fn deployment(&self, nodes: u16) -> Deployment {
        Deployment::new(1, nodes, 2, &[&self.flag("cert"), &self.flag("key"), &self.flag("ca")])
    }

    /// Runs a subcommand, and gives what it printed or its complaint.
    fn run(&self, node: &Node, line: &str) -> Result<String, String> {
        let mut command = roostdb();
        command.env("ROOSTDB_ADDR", &node.addr).env("ROOSTDB_TLS_CA", self.path("ca"));
        let output = command.args(line.split(' ')).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    /// A connection that shows no certificate.
    fn connect(&self, node: &Node) -> impl Read + Write {
        let config = ClientConfig::builder_with_provider(Tls::provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(Tls::authorities(self.path("ca").as_ref()).unwrap())
            .with_no_client_auth();
        let tls = ClientConnection::new(config.into(), "127.0.0.1".try_into().unwrap()).unwrap();
        let socket = TcpStream::connect(&node.addr).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        StreamOwned::new(tls, socket)
    }
}

#[test]
fn a_cluster_replicates_and_serves_over_tls() {
    let certificates = Certificates::new("127.0.0.1");
    let mut deployment = certificates.deployment(3);
    deployment.nodes.iter_mut().for_each(Node::restart);
    let run = |nth: usize, line: &str| certificates.run(&deployment.nodes[nth], line);
    let edges = deployment.nodes[0].file("edges", "bob alice\n");
    eventually("the import", || run(0, &format!("import follows {edges}")).ok());
    eventually("the post", || run(1, "cli TWEET.POST alice sealed KEY once").ok());
    assert!(eventually("the page", || run(2, "cli STREAM.FRIENDS bob").ok()).contains("sealed"));
    eventually("equal replicas", || run(2, "cluster verify").ok());
}

#[test]
fn a_node_joins_over_tls() {
    let certificates = Certificates::new("127.0.0.1");
    let sponsor = certificates.node();
    let mut joiner = Node::new(&format!("127.0.0.1:{}", free_ports(1)), &["--join", &sponsor.addr]);
    joiner.flags.extend(sponsor.flags.clone());
    joiner.spawn();
    eventually("it has joined", || {
        certificates.run(&sponsor, "cluster status").ok().filter(|it| it.contains(&joiner.addr))
    });
}

#[test]
fn a_client_refuses_another_authority_and_another_name() {
    let certificates = Certificates::new("elsewhere.invalid");
    let node = certificates.node();
    let misnamed = certificates.run(&node, "cli PING").unwrap_err();
    assert!(misnamed.contains("not valid for name") && misnamed.contains("--tls-ca"), "{misnamed}");
    let untrusted =
        Certificates::new("127.0.0.1").run(&Certificates::new("127.0.0.1").node(), "cli PING");
    assert!(untrusted.unwrap_err().contains("invalid peer certificate"));
}

#[test]
fn a_stalled_handshake_delays_nobody_and_a_plain_client_is_told_to_use_tls() {
    let certificates = Certificates::new("127.0.0.1");
    let node = certificates.node();
    let mut stalled = node.connect();
    stalled.send([0x16]);
    assert!(node.connect().ask("PING").code() == "ERR");
    assert!(certificates.run(&node, "cli PING").unwrap().contains("PONG"));
    let plain = roostdb().args(["cli", "--addr", &node.addr, "PING"]).output().unwrap();
    assert!(String::from_utf8_lossy(&[plain.stdout, plain.stderr].concat()).contains("--tls-ca"));
    assert_eq!(stalled.rest(), "", "the deadline closes it");
}

#[test]
fn the_last_of_many_replies_reaches_a_client_whose_socket_was_full() {
    const READS: usize = 400;
    let certificates = Certificates::new("127.0.0.1");
    let (node, value) = (certificates.node(), "x".repeat(30_000));
    let mut conn = certificates.connect(&node);
    let requests = format!("SET a {value}\r\n{}SET done 1\r\n", "GET a\r\n".repeat(READS));
    conn.write_all(requests.as_bytes()).unwrap();
    eventually("every reply is made", || {
        certificates.run(&node, "cli --json EXISTS done").ok().filter(|count| count.trim() == "1")
    });
    let wanted = format!("+OK\r\n{}+OK\r\n", format!("$30000\r\n{value}\r\n").repeat(READS));
    let mut replies = vec![0; wanted.len()];
    conn.read_exact(&mut replies).unwrap();
    assert!(replies == wanted.as_bytes());
}

#[test]
fn a_peer_must_show_a_certificate_from_the_authority() {
    let (ours, theirs) = (Certificates::new("127.0.0.1"), Certificates::new("127.0.0.1"));
    let mut deployment = ours.deployment(2);
    let [member, stranger] = &mut deployment.nodes[..] else { unreachable!() };
    member.restart();
    let (mut conn, mut reply) = (ours.connect(member), vec![0; 5]);
    conn.write_all(b"PEER\r\n").unwrap();
    conn.read_exact(&mut reply).unwrap();
    conn.write_all(&[0; 64]).unwrap();
    // The node hangs up without TLS's own farewell, which reads as an error.
    _ = conn.read_to_end(&mut reply);
    assert!(String::from_utf8_lossy(&reply).contains("no TLS certificate"));

    stranger.flags.retain(|flag| ![ours.flag("cert"), ours.flag("key")].contains(flag));
    stranger.flags.extend([theirs.flag("cert"), theirs.flag("key")]);
    stranger.restart();
    eventually("each is refused by the other's side", || {
        (member.log().contains("invalid peer certificate")
            && stranger.log().contains("fatal alert"))
        .then_some(())
    });
}

#[test]
fn a_key_that_is_not_the_certificates_is_fatal() {
    let (ours, theirs) = (Certificates::new("a.invalid"), Certificates::new("a.invalid"));
    let flags = [&ours.flag("cert")[..], &theirs.flag("key"), &ours.flag("ca")];
    assert!(Node::new("127.0.0.1:0", &flags).refusal().contains(&theirs.path("key")));
}
