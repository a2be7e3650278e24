// Posts and reads with one of Node's clients: node check.cjs CLIENT PORT

const assert = require("node:assert/strict");
const IoRedis = require("ioredis");
const { createClient, createCluster } = require("redis");

const [name, port] = [process.argv[2], Number(process.argv[3])];
const [host, text] = ["127.0.0.1", "héllo, wörld 🐦"];
const url = `redis://${host}:${port}`;
// Enough names to reach every shard.
const AUTHORS = 24;

function ioredis(client) {
  return { send: (...words) => client.call(...words), close: () => client.disconnect() };
}

const clients = {
  ioredis: async () => ioredis(new IoRedis(port, host)),
  "ioredis-cluster": async () => ioredis(new IoRedis.Cluster([{ host, port }])),
  "node-redis": async () => {
    const client = await createClient({ url }).connect();
    return { send: (...words) => client.sendCommand(words), close: () => client.close() };
  },
  "node-redis-cluster": async () => {
    const client = createCluster({ rootNodes: [{ url }] });
    await client.connect();
    const send = (...words) => client.sendCommand(words[1], false, words);
    return { send, close: () => client.close() };
  },
};

async function main() {
  const { send, close } = await clients[name]();
  const reader = `${name}-reader`;
  const authors = Array.from({ length: AUTHORS }, (_, nth) => `${name}-${nth}`);
  assert.equal(await send("USER.FOLLOW", reader, ...authors), AUTHORS);
  const post = async (author) => [await send("TWEET.POST", author, text), author, text];
  const posts = await Promise.all(authors.map(post));
  posts.sort(([a], [b]) => Number(BigInt(b) - BigInt(a)));
  const page = await send("STREAM.FRIENDS", reader, "COUNT", "100");
  assert.deepEqual(page.map(([id, author, , text]) => [id, author, text]), posts);

  // An odd number above 2^53, which no JavaScript number can hold.
  const id = String(1359562777325563905n + 2n * BigInt(Object.keys(clients).indexOf(name)));
  assert.equal(await send("TWEET.PUT", id, name, text), 1);
  assert.equal((await send("TWEET.GET", id))[0], id);
  assert.deepEqual(await send("STREAM.USER", name, "IDS"), [id]);
  await close();
}

main();
