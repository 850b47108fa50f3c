//! The server's own requests, such as elicitations, which belong to the session that made them.
//!
//! Each session counts its ids from the start, while the client sees one conversation. Its yes to an expired
//! session's question must not be taken for a yes to the next one's, so from then on it is shown ids of ours.

use std::collections::VecDeque;

use mcpwire_engine::wire::{Id, compose};

use super::{Output, Session};
use crate::message::{CANCELLED, CANCELLED_ID, Message};

/// Past this many unanswered ones, the oldest is cancelled.
const MAX_OPEN: usize = 1024;

#[derive(Default)]
pub(super) struct Questions {
    /// Those of the present session that the client has yet to answer, oldest first.
    open: VecDeque<Question>,
    has_asked: bool,
    /// Whether an earlier session has asked anything, so that the server's ids may repeat.
    replaces_ids: bool,
}

struct Question {
    asked_as: Id,
    shown_as: Id,
}

impl Question {
    fn cancellation(self) -> Output {
        Output::Deliver(compose::request(None, CANCELLED, &format!(r#"{{"requestId":{}}}"#, self.shown_as)))
    }
}

impl Session {
    /// Readies a request or a notification of the session numbered `generation` for the client. False if the client
    /// must not get it.
    pub(super) fn note_question(&mut self, message: &mut Message, generation: u64) -> bool {
        if generation != self.generation {
            // Nobody would take the answer.
            return message.id.is_none();
        }
        if let Some(asked_as) = message.id.clone() {
            let mut shown_as = asked_as.clone();
            if self.questions.replaces_ids {
                shown_as = self.own_id();
                message.replace_ids(&[(&["id"], &shown_as)]);
            }
            let Questions { open, has_asked, .. } = &mut self.questions;
            if open.len() == MAX_OPEN {
                self.outputs.extend(open.pop_front().map(Question::cancellation));
            }
            open.push_back(Question { asked_as, shown_as });
            *has_asked = true;
        } else if message.is(CANCELLED)
            && let Some(id) = message.id_at(CANCELLED_ID)
            && let Some(question) = self.questions.take(|question| question.asked_as == id)
        {
            message.replace_ids(&[(CANCELLED_ID, &question.shown_as)]);
        }
        true
    }

    /// Readies the client's response for the server. False if it may be meant for an earlier session.
    pub(super) fn note_answer(&mut self, response: &mut Message) -> bool {
        let question = self.questions.take(|question| response.id.as_ref() == Some(&question.shown_as));
        if !self.questions.replaces_ids {
            return true;
        }
        question.map(|question| response.replace_ids(&[(&["id"], &question.asked_as)])).is_some()
    }

    /// Tells the client that the session which asked is over.
    pub(super) fn cancel_questions(&mut self) {
        self.questions.replaces_ids = self.questions.has_asked;
        self.outputs.extend(self.questions.open.drain(..).map(Question::cancellation));
    }
}

impl Questions {
    fn take(&mut self, is_meant: impl Fn(&Question) -> bool) -> Option<Question> {
        self.open.remove(self.open.iter().position(is_meant)?)
    }
}
