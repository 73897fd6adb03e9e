//! The one place where a code gets its HTTP status, which the audit log gives for every way in.

use http::StatusCode;

use super::Code;

impl Code {
    pub(crate) fn status(self) -> StatusCode {
        match self {
            Self::InvalidRequest => StatusCode::BAD_REQUEST,
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::Forbidden => StatusCode::FORBIDDEN,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Self::RequestTimeout => StatusCode::REQUEST_TIMEOUT,
            Self::Conflict => StatusCode::CONFLICT,
            Self::TooLarge | Self::BudgetSpent => StatusCode::PAYLOAD_TOO_LARGE,
            Self::RateLimited => StatusCode::TOO_MANY_REQUESTS,
            Self::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            Self::NotConfigured => StatusCode::NOT_IMPLEMENTED,
            Self::UpstreamError
            | Self::Retired
            | Self::PermissionDenied
            | Self::ModelRefused
            | Self::ModelCutOff
            | Self::ModelOutputInvalid
            | Self::ModelStreamBroken
            | Self::AccountExhausted => StatusCode::BAD_GATEWAY,
            Self::Overloaded | Self::Indexing | Self::Draining | Self::DiskFull | Self::IndexUnavailable => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            Self::DeadlineExceeded => StatusCode::GATEWAY_TIMEOUT,
        }
    }
}
