//! The methods of both protocol eras.

use std::sync::Arc;

use super::folds_to;

/// A method's name, and what we know it as.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Method {
    pub name: Arc<str>,
    pub known: Option<Known>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Known {
    CallTool,
    ListTools,
    Initialize,
    Discover,
    Ping,
    SetLevel,
    Listen,
    Complete,
    ListPrompts,
    GetPrompt,
    ListResources,
    ListTemplates,
    ReadResource,
    Subscribe,
    Unsubscribe,
    GetTask,
    TaskResult,
    ListTasks,
    CancelTask,
    UpdateTask,
    ListRoots,
    CreateMessage,
    Elicit,
    Initialized,
    Cancelled,
    Progress,
    RootsChanged,
    ToolsChanged,
    ResourceUpdated,
    Acknowledged,
    TaskStatus,
    TaskChanged,
}

const NAMES: [(&str, Known); 32] = [
    ("tools/call", Known::CallTool),
    ("tools/list", Known::ListTools),
    ("initialize", Known::Initialize),
    ("server/discover", Known::Discover),
    ("ping", Known::Ping),
    ("logging/setLevel", Known::SetLevel),
    ("subscriptions/listen", Known::Listen),
    ("completion/complete", Known::Complete),
    ("prompts/list", Known::ListPrompts),
    ("prompts/get", Known::GetPrompt),
    ("resources/list", Known::ListResources),
    ("resources/templates/list", Known::ListTemplates),
    ("resources/read", Known::ReadResource),
    ("resources/subscribe", Known::Subscribe),
    ("resources/unsubscribe", Known::Unsubscribe),
    ("tasks/get", Known::GetTask),
    ("tasks/result", Known::TaskResult),
    ("tasks/list", Known::ListTasks),
    ("tasks/cancel", Known::CancelTask),
    ("tasks/update", Known::UpdateTask),
    ("roots/list", Known::ListRoots),
    ("sampling/createMessage", Known::CreateMessage),
    ("elicitation/create", Known::Elicit),
    ("notifications/initialized", Known::Initialized),
    ("notifications/cancelled", Known::Cancelled),
    ("notifications/progress", Known::Progress),
    ("notifications/roots/list_changed", Known::RootsChanged),
    ("notifications/tools/list_changed", Known::ToolsChanged),
    ("notifications/resources/updated", Known::ResourceUpdated),
    ("notifications/subscriptions/acknowledged", Known::Acknowledged),
    ("notifications/tasks/status", Known::TaskStatus),
    ("notifications/tasks", Known::TaskChanged),
];

impl Method {
    pub fn new(name: &str) -> Self {
        let known = NAMES.iter().find(|(known, _)| *known == name).map(|&(_, known)| known);
        Self { name: name.into(), known }
    }

    pub fn is(&self, known: Known) -> bool {
        self.known == Some(known)
    }

    pub fn is_notification(&self) -> bool {
        self.name.starts_with("notifications/")
    }

    /// The known method that a careless server might take this unknown one for.
    pub fn imitates(&self) -> Option<&'static str> {
        let mut names = NAMES.iter().map(|&(name, _)| name).filter(|_| self.known.is_none());
        names.find(|name| folds_to(self.name.trim(), name))
    }

    /// The member of the result that holds a listing's entries, and the member that names each.
    pub fn listing(&self) -> Option<(&'static str, &'static str)> {
        match self.known? {
            Known::ListTools => Some(("tools", "name")),
            Known::ListPrompts => Some(("prompts", "name")),
            Known::ListResources => Some(("resources", "uri")),
            Known::ListTemplates => Some(("resourceTemplates", "uriTemplate")),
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
