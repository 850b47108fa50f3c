//! The methods of every protocol revision, and who may send each.

use std::sync::{Arc, LazyLock};

use super::folds_to;

/// One end of an MCP connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    /// The agent's end.
    Client,
    /// The end that has the tools.
    Server,
}

impl Side {
    /// The opposite end.
    pub fn other(self) -> Self {
        match self {
            Self::Client => Self::Server,
            Self::Server => Self::Client,
        }
    }
}

/// A method's name, and what we know it as.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Method {
    pub name: Arc<str>,
    pub known: Option<Known>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Known {
    CallTool,
    List(List),
    Initialize,
    Discover,
    Ping,
    SetLevel,
    Listen,
    Complete,
    GetPrompt,
    ReadResource,
    Subscribe,
    Unsubscribe,
    GetTask,
    TaskResult,
    CancelTask,
    UpdateTask,
    ListRoots,
    CreateMessage,
    Elicit,
    Initialized,
    Cancelled,
    Progress,
    RootsChanged,
    ListChanged(List),
    ResourceUpdated,
    Acknowledged,
    TaskStatus,
    Log,
    ElicitationComplete,
}

/// The things that a server lists, page by page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum List {
    Tools,
    Prompts,
    Resources,
    Templates,
    Tasks,
}

const CLIENT: Option<Side> = Some(Side::Client);
const SERVER: Option<Side> = Some(Side::Server);
const EITHER: Option<Side> = None;

/// Each method's name and its sender. The most frequent come first.
const METHODS: [(&str, Known, Option<Side>); 36] = [
    ("tools/call", Known::CallTool, CLIENT),
    ("tools/list", Known::List(List::Tools), CLIENT),
    ("notifications/progress", Known::Progress, EITHER),
    ("notifications/message", Known::Log, SERVER),
    ("initialize", Known::Initialize, CLIENT),
    ("server/discover", Known::Discover, CLIENT),
    ("ping", Known::Ping, EITHER),
    ("logging/setLevel", Known::SetLevel, CLIENT),
    ("subscriptions/listen", Known::Listen, CLIENT),
    ("completion/complete", Known::Complete, CLIENT),
    ("prompts/list", Known::List(List::Prompts), CLIENT),
    ("prompts/get", Known::GetPrompt, CLIENT),
    ("resources/list", Known::List(List::Resources), CLIENT),
    ("resources/templates/list", Known::List(List::Templates), CLIENT),
    ("resources/read", Known::ReadResource, CLIENT),
    ("resources/subscribe", Known::Subscribe, CLIENT),
    ("resources/unsubscribe", Known::Unsubscribe, CLIENT),
    ("tasks/get", Known::GetTask, EITHER),
    ("tasks/result", Known::TaskResult, EITHER),
    ("tasks/list", Known::List(List::Tasks), EITHER),
    ("tasks/cancel", Known::CancelTask, EITHER),
    ("tasks/update", Known::UpdateTask, CLIENT),
    ("roots/list", Known::ListRoots, SERVER),
    ("sampling/createMessage", Known::CreateMessage, SERVER),
    ("elicitation/create", Known::Elicit, SERVER),
    ("notifications/initialized", Known::Initialized, CLIENT),
    ("notifications/cancelled", Known::Cancelled, EITHER),
    ("notifications/roots/list_changed", Known::RootsChanged, CLIENT),
    ("notifications/tools/list_changed", Known::ListChanged(List::Tools), SERVER),
    ("notifications/prompts/list_changed", Known::ListChanged(List::Prompts), SERVER),
    ("notifications/resources/list_changed", Known::ListChanged(List::Resources), SERVER),
    ("notifications/resources/updated", Known::ResourceUpdated, SERVER),
    ("notifications/subscriptions/acknowledged", Known::Acknowledged, SERVER),
    ("notifications/elicitation/complete", Known::ElicitationComplete, SERVER),
    ("notifications/tasks/status", Known::TaskStatus, EITHER),
    ("notifications/tasks", Known::TaskStatus, SERVER),
];

impl Method {
    pub fn new(name: &str) -> Self {
        static NAMES: LazyLock<[Arc<str>; METHODS.len()]> =
            LazyLock::new(|| METHODS.map(|(name, ..)| name.into()));
        match METHODS.iter().position(|(known, ..)| *known == name) {
            Some(index) => Self { name: NAMES[index].clone(), known: Some(METHODS[index].1) },
            None => Self { name: name.into(), known: None },
        }
    }

    pub fn is(&self, known: Known) -> bool {
        self.known == Some(known)
    }

    /// Whether a client's request of this name may have a server act, or give out data. One that we do not know may.
    pub fn is_call(name: &str) -> bool {
        use Known::{Discover, Initialize, List, Ping, SetLevel};
        let known = METHODS.iter().find(|(known, ..)| *known == name);
        !matches!(known, Some((_, Initialize | Discover | Ping | SetLevel | List(_), _)))
    }

    pub fn is_notification(&self) -> bool {
        self.name.starts_with("notifications/")
    }

    /// Whether the protocol has this method for that side to send.
    pub fn is_for(&self, side: Side) -> bool {
        METHODS.iter().any(|&(name, _, sender)| name == &*self.name && sender != Some(side.other()))
    }

    /// The known method that a careless server might take this unknown one for.
    pub fn imitates(&self) -> Option<&'static str> {
        let mut names = METHODS.iter().map(|&(name, ..)| name).filter(|_| self.known.is_none());
        names.find(|name| folds_to(self.name.trim(), name))
    }

    pub fn list(&self) -> Option<List> {
        if let Known::List(list) = self.known? { Some(list) } else { None }
    }

    /// The member of `params` that names the tool, prompt, resource or task that a request is about.
    pub fn subject_key(&self) -> Option<&'static str> {
        match self.known? {
            Known::CallTool | Known::GetPrompt => Some("name"),
            Known::ReadResource | Known::Subscribe | Known::Unsubscribe => Some("uri"),
            _ => self.is_about_a_task().then_some("taskId"),
        }
    }

    /// Every [`result_key`](Self::result_key).
    pub const RESULT_KEYS: [&str; 8] = [
        "tools",
        "prompts",
        "resources",
        "resourceTemplates",
        "tasks",
        "contents",
        "completion",
        "instructions",
    ];

    /// The member that only this method's result has, if rules read it.
    pub fn result_key(&self) -> Option<&'static str> {
        match self.known? {
            Known::List(list) => Some(list.key()),
            Known::ReadResource => Some("contents"),
            Known::Complete => Some("completion"),
            Known::Initialize | Known::Discover => Some("instructions"),
            _ => None,
        }
    }

    /// Whether a server may answer it with `input_required`, so that it comes again.
    pub fn has_rounds(&self) -> bool {
        matches!(self.known, Some(Known::CallTool | Known::GetPrompt | Known::ReadResource))
    }

    pub fn is_about_a_task(&self) -> bool {
        matches!(self.known, Some(Known::GetTask | Known::TaskResult | Known::CancelTask | Known::UpdateTask))
    }
}

impl List {
    /// The lists that have a capability and a notification of change, both named like their [`key`](Self::key).
    pub const ANNOUNCED: [Self; 3] = [Self::Tools, Self::Prompts, Self::Resources];

    /// The member of the result that holds the entries.
    pub fn key(self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::Prompts => "prompts",
            Self::Resources => "resources",
            Self::Templates => "resourceTemplates",
            Self::Tasks => "tasks",
        }
    }

    /// The member that names an entry.
    pub fn name_key(self) -> &'static str {
        match self {
            Self::Tools | Self::Prompts => "name",
            Self::Resources => "uri",
            Self::Templates => "uriTemplate",
            Self::Tasks => "taskId",
        }
    }
}
