//! Answers a connection's requests in order, a run of reads or of writes at a time. A run starts
//! when the one before it has been answered, so a read sees the writes sent before it.

use std::io;

use futures_util::future::join_all;
use roostdb_protocol::{
    Error,
    command::{self, Command, Dialect, Read, Shape},
    limits::DEFAULT_PAGE,
    resp::{Replies, Requests},
    text,
};

use super::{
    spare::{return_buffer, spare_buffer},
    wire::Wire,
};
use crate::{
    meters,
    service::{Next, Service, Session},
    timeline::Reading,
};

/// Replies go out once they come to this, and when the requests in hand are done.
const SEND_BYTES: usize = 128 * 1024;
const USUAL_PAGE_BYTES: usize = 6 * 1024;
/// How many reads start together: on one node to overlap their cache misses, and across nodes their
/// round trips.
const READS_TOGETHER: usize = 16;

pub struct Pipeline<'a> {
    service: &'a Service,
    pub session: Session,
    pub wire: Wire<'a>,
    out: Replies,
    /// About the most that the requests in hand will put in `out`.
    expected_bytes: usize,
}

type Parsed<'r> = Result<(Shape, Command<'r>), Error>;

impl<'a> Pipeline<'a> {
    pub fn new(service: &'a Service, session: Session, wire: Wire<'a>) -> Self {
        Self { service, out: Replies::new(session.version()), session, wire, expected_bytes: 0 }
    }

    /// If the `framing` is lost, its error follows the other replies and the connection closes.
    pub async fn answer(
        &mut self,
        requests: &Requests,
        framing: Result<(), Error>,
    ) -> io::Result<Next> {
        let parse = |request: Result<_, Error>| {
            command::parse(request?).map(|(spec, command)| (spec.reply, command))
        };
        let mut parsed: Vec<Parsed> = requests.iter().map(parse).collect();
        let mut next = if framing.is_ok() { Next::GoOn } else { Next::Close };
        parsed.extend(framing.err().map(Err));
        let pages = parsed.iter().flatten().filter(|(shape, _)| *shape == Shape::Tweets).count();
        self.expected_bytes = SEND_BYTES.min(pages * USUAL_PAGE_BYTES);
        let mut rest = &parsed[..];
        while let Some(first) = rest.first() {
            // Replies for people are laid out and sent one at a time.
            let most = if self.session.dialect == Dialect::Text { 1 } else { rest.len() };
            let start = self.out.bytes.len();
            let (taken, after) = self.run(&rest[..most]).await?;
            rest = &rest[taken..];
            if self.session.dialect == Dialect::Text {
                self.lay_out(start, first.as_ref().map_or(Shape::Plain, |&(shape, _)| shape));
                self.wire.send(&mut self.out.bytes).await?;
            }
            if after != Next::GoOn {
                next = after;
                break;
            }
            self.send_if_due().await?;
        }
        self.wire.send(&mut self.out.bytes).await?;
        return_buffer(std::mem::take(&mut self.out.bytes));
        Ok(next)
    }

    /// Answers the first command, and those of its kind after it. Gives how many that was.
    async fn run(&mut self, parsed: &[Parsed<'_>]) -> io::Result<(usize, Next)> {
        let (service, commands) =
            (self.service, parsed.iter().map_while(|parsed| parsed.as_ref().ok()));
        let first = parsed[0].as_ref().map_err(Error::clone);
        let alone = match first.and_then(|(_, first)| self.session.admit(first).map(|()| first)) {
            Ok(Command::Read(_)) => {
                let reads: Vec<_> = commands.map_while(|(_, command)| command.as_read()).collect();
                let _timer = meters::READS.start(reads.len());
                self.reads(&reads).await?;
                return Ok((reads.len(), Next::GoOn));
            }
            Ok(Command::Write(_)) => {
                let writes: Vec<_> =
                    commands.map_while(|(_, command)| command.as_write()).collect();
                let _timer = meters::WRITES.start(writes.len());
                Box::pin(service.write(&writes, &mut self.out)).await;
                return Ok((writes.len(), Next::GoOn));
            }
            Ok(Command::Poll(poll)) => {
                // The replies before it must not wait for it.
                if !poll.block.is_zero() {
                    self.wire.send(&mut self.out.bytes).await?;
                }
                let (consistency, hangup) = (self.session.consistency, self.wire.hangup());
                let polled = service.lists.poll(consistency, poll, hangup, &mut self.out);
                Box::pin(polled).await.map(|()| Next::GoOn)
            }
            Ok(Command::Ids(command)) => {
                let _timer = meters::ID_COMMANDS.start(1);
                Box::pin(service.ids(command, &mut self.out)).await.map(|()| Next::GoOn)
            }
            Ok(Command::Session(command)) => {
                Box::pin(service.session_command(&mut self.session, command, &mut self.out)).await
            }
            Err(error) => Err(error),
        };
        Ok((1, alone.inspect_err(|error| self.out.error(error)).unwrap_or(Next::GoOn)))
    }

    async fn reads(&mut self, reads: &[&Read<'_>]) -> io::Result<()> {
        let service = self.service;
        let mut reading = service.begin_reads(self.session.consistency, reads).await;
        for (nth, together) in reads.chunks(READS_TOGETHER).enumerate() {
            if nth > 0 && reading.view.is_outdated() {
                reading = Box::pin(service.begin_reads(self.session.consistency, reads)).await;
            }
            if together.len() > 1 {
                if !reading.view.map.hosts_all() && together.iter().all(|read| is_small(read)) {
                    Box::pin(self.reads_at_once(&reading, together)).await?;
                    continue;
                }
                service.expect(&reading, together);
            }
            for read in together {
                if self.out.bytes.capacity() == 0 {
                    // A connection that waits for a write may have the spare one.
                    self.out.bytes = spare_buffer();
                    self.out.bytes.reserve(self.expected_bytes);
                }
                if let Err(error) = service.read(&reading, read, &mut self.out).await {
                    self.out.error(&error);
                }
                self.send_if_due().await?;
            }
        }
        Ok(())
    }

    async fn reads_at_once(
        &mut self,
        reading: &Reading<'_>,
        reads: &[&Read<'_>],
    ) -> io::Result<()> {
        let (service, version) = (self.service, self.out.version);
        let mut replies = Vec::new();
        for &read in reads {
            replies.push(async move {
                let mut out = Replies::new(version);
                if let Err(error) = service.read(reading, read, &mut out).await {
                    out.error(&error);
                }
                out.bytes
            });
        }
        for reply in join_all(replies).await {
            self.out.bytes.extend_from_slice(&reply);
            self.send_if_due().await?;
        }
        Ok(())
    }

    #[inline]
    async fn send_if_due(&mut self) -> io::Result<()> {
        if self.out.bytes.len() >= SEND_BYTES && self.session.dialect != Dialect::Text {
            self.wire.send(&mut self.out.bytes).await?;
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    /// Replaces the reply that starts at `start` with its form for people.
    fn lay_out(&mut self, start: usize, shape: Shape) {
        let text = text::render(&self.out.bytes[start..], shape).replace('\n', "\r\n");
        self.out.bytes.truncate(start);
        self.out.bytes.extend_from_slice(text.as_bytes());
    }
}

/// Several replies of such reads may be in memory at once.
fn is_small(read: &Read<'_>) -> bool {
    match read {
        Read::Page(_, options) => options.window.count <= 3 * DEFAULT_PAGE,
        Read::Tweets { ids, .. } => ids.len() <= 3 * DEFAULT_PAGE,
        Read::MultiGet(_) | Read::Thread { .. } => false,
        _ => true,
    }
}
