"""Posts and reads with each stock client. `run` installs them and starts this."""

import pathlib
import subprocess
import sys
import tempfile

import redis

import servers

HOST = "127.0.0.1"
TEXT = "héllo, wörld 🐦"
# Enough names to reach every shard.
AUTHORS = 24


def same(got, wanted):
    assert got == wanted, f"got {got!r}, wanted {wanted!r}"


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=120).stdout


def telnet(port):
    lines = [
        "USER.FOLLOW tel-reader tel-author",
        'TWEET.POST tel-author "typed by hand"',
        "TWEET.POST tel-author not quoted here",
        "HELLO TEXT",
        "STREAM.FRIENDS tel-reader",
        "QUIT",
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    # telnet leaves when its input ends, so that stays open until the node hangs up.
    with subprocess.Popen(["timeout", "120", "telnet", HOST, str(port)], text=True, **pipes) as typed:
        typed.stdin.write("\n".join(lines) + "\n")
        typed.stdin.flush()
        shown = typed.stdout.read()
    wire, for_people = shown.split("laid out for people")
    assert ":1\n" in wire and "quote" in wire.split("-ERR")[1], shown
    assert "tel-author" in for_people and "typed by hand" in for_people, shown
    assert "not quoted" not in for_people, shown


def redis_cli(port, *flags):
    def cli(*words):
        return output("redis-cli", "-e", "-p", str(port), *flags, *words).splitlines()

    same(cli("USER.FOLLOW", "cli-reader", "cli-author"), ["1"])
    [posted] = cli("TWEET.POST", "cli-author", TEXT)
    for version in "-2", "-3":
        tweet, author, _time, text = cli(version, "STREAM.FRIENDS", "cli-reader")[:4]
        same((tweet, author, text), (posted, "cli-author", TEXT))


def post_and_read(client, name):
    reader, authors = f"{name}-reader", [f"{name}-{nth}".encode() for nth in range(AUTHORS)]
    same(client.execute_command("USER.FOLLOW", reader, *authors), AUTHORS)
    posts = [(client.execute_command("TWEET.POST", author, TEXT), author) for author in authors]
    posts.sort(key=lambda post: -int(post[0]))
    page = client.execute_command("STREAM.FRIENDS", reader, "COUNT", 100)
    same([(id, author, text.decode()) for id, author, _, text, _ in page], [(*p, TEXT) for p in posts])
    for tweet in page:
        same(client.execute_command("TWEET.GET", tweet[0]), tweet)
    assert client.set(name, "41")
    same((client.incr(name), client.get(name)), (42, b"42"))


def redis_py(port, **options):
    post_and_read(redis.Redis(HOST, port, **options), "py")


def redis_py_pipelines(port):
    client = redis.Redis(HOST, port)
    try:
        client.pipeline().execute_command("TWEET.POST", "piped", "refused").execute()
    except redis.ResponseError as error:
        assert "pipeline(transaction=False)" in str(error), error
    else:
        raise AssertionError("MULTI was accepted")
    plain = client.pipeline(transaction=False)
    plain.execute_command("TWEET.POST", "piped", TEXT).execute_command("STREAM.USER", "piped", "IDS")
    posted, page = plain.execute()
    same(page, [posted])


def redis_py_cluster(port):
    client = redis.RedisCluster(HOST, port)
    assert len(client.get_primaries()) > 1, client.get_nodes()
    post_and_read(client, "py-cluster")


def over_tls(roostdb, home):
    """The certificates are openssl's, made as the manual says."""
    script = pathlib.Path(__file__).parents[3] / "docs/deploy/make-secrets"
    output(script, home, "localhost")
    ca, password = str(home / "ca.pem"), (home / "password").read_text().strip()
    files = {"tls-cert": "node.pem", "tls-key": "node-key.pem", "tls-ca": "ca.pem", "password-file": "password"}
    with servers.node(roostdb, *(f"--{flag}={home / name}" for flag, name in files.items())) as port:
        redis_cli(port, "--tls", "--cacert", ca, "--pass", password, "--no-auth-warning")
        redis_py(port, ssl=True, ssl_ca_certs=ca, password=password)
    print("ok  redis-cli and redis-py with TLS and a password")


def in_node(name):
    def check(port):
        output("node", pathlib.Path(__file__).with_name("check.cjs"), name, str(port))

    check.__name__ = name
    return check


def run(where, port, checks):
    for check in checks:
        check(port)
        print(f"ok  {check.__name__.replace('_', '-')} on {where}", flush=True)


def main(roostdb):
    plain = [telnet, redis_cli, redis_py, redis_py_pipelines, in_node("ioredis"), in_node("node-redis")]
    routing = [redis_py_cluster, in_node("ioredis-cluster"), in_node("node-redis-cluster")]
    with servers.node(roostdb) as port:
        run("a lone node", port, plain)
    with servers.cluster(roostdb) as port:
        run("a cluster", port, plain + routing)
    with tempfile.TemporaryDirectory() as home:
        over_tls(roostdb, pathlib.Path(home) / "secrets")


if __name__ == "__main__":
    main(sys.argv[1])
