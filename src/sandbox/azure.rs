use crate::Request;
use crate::reply::Reply;

#[derive(Clone, Default)]
pub struct Options {}

#[derive(Default)]
pub(crate) struct Azure {}

impl Azure {
    pub fn answer(&mut self, _: &Request, _: &Options, _: &str) -> Reply {
        Reply::no_such_path()
    }
}
