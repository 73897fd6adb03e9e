//! Scores text against a question.
