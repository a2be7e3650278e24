//! A client of the deployment, and the record of each of its calls.

use std::{
    cell::Cell,
    fmt::{Debug, Display},
    rc::Rc,
    time::Duration,
};

use roostdb_client::{Client, Code, Error, Options, ReadFrom};

use super::{Model, Target, chance, trace};

/// A place in the one order of all that the clients see. No two are the same.
pub type Moment = u64;
pub const NEVER: Moment = Moment::MAX;

pub fn moment() -> Moment {
    thread_local!(static LAST: Cell<Moment> = const { Cell::new(0) });
    LAST.replace(LAST.get() + 1) + 1
}

/// A write whose outcome is unknown may happen at any later time, so it ends [`NEVER`].
#[derive(Debug, Clone, Copy)]
pub struct Span {
    pub begin: Moment,
    pub end: Moment,
}

/// A call that was carried out, or may have been. One that was refused leaves no record, so any
/// trace of it breaks a check.
#[derive(Debug, Clone)]
pub struct Call<T> {
    pub span: Span,
    pub answer: Option<T>,
}

pub struct Actor {
    name: String,
    /// The deployment is well, so every call must be answered.
    is_auditor: bool,
    pub client: Client,
    pub model: Rc<Model>,
    /// With `addr`, for commands that go round the client.
    pub options: Options,
    pub addr: String,
}

impl Actor {
    /// Half of the workers find each shard's leader, and half have one node forward for them.
    pub async fn worker(number: usize, target: &Target, model: &Rc<Model>) -> Self {
        let options = Options {
            deadline: Duration::from_millis(chance::pick(&[150, 700, 700, 4000])),
            retries: chance::pick(&[0, 100]),
            read_from: chance::pick(&[ReadFrom::Leader, ReadFrom::Replicas]),
            ..target.seeded_options()
        };
        let mut actor = Self::at(target.any_node(), target, options, model);
        actor.name = format!("w{number}@{}", actor.addr);
        if number.is_multiple_of(2)
            && let Ok(client) = Client::connect_with(&[&actor.addr], actor.options.clone()).await
        {
            (actor.client, actor.name) = (client, format!("w{number}"));
        }
        actor
    }

    pub fn auditor(node: usize, target: &Target, model: &Rc<Model>) -> Self {
        Self { is_auditor: true, ..Self::at(node, target, target.seeded_options(), model) }
    }

    fn at(node: usize, target: &Target, options: Options, model: &Rc<Model>) -> Self {
        let addr = target.addr(node).to_owned();
        let client = Client::for_node(&addr, options.clone());
        Self { name: addr.clone(), is_auditor: false, client, model: model.clone(), options, addr }
    }

    /// Gives `None` if the error says that nothing was done.
    pub async fn call<T: Debug>(
        &self,
        what: impl Display,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Option<Call<T>> {
        let (begin, name) = (moment(), &self.name);
        trace::note(format_args!("{name} #{begin} {what}"));
        let (outcome, end) = (call.await, moment());
        trace::note(format_args!("{name} #{begin}..{end} -> {outcome:?}"));
        match outcome {
            Ok(answer) => {
                trace::count("call answered");
                Some(Call { span: Span { begin, end }, answer: Some(answer) })
            }
            Err(error) if self.is_auditor || !error.is_transient() => panic!("{what}: {error}"),
            Err(error) if error.code() == Some(Code::Unknown) => {
                trace::count("call unknown");
                Some(Call { span: Span { begin, end: NEVER }, answer: None })
            }
            Err(_) => {
                trace::count("call refused");
                None
            }
        }
    }

    /// For a call that changes nothing, and so matters only if it is answered.
    pub async fn read<T: Debug>(
        &self,
        what: impl Display,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Option<(Span, T)> {
        let Call { span, answer } = self.call(what, call).await?;
        Some((span, answer?))
    }
}
