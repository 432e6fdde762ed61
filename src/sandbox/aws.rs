use crate::Request;
use crate::reply::Reply;

#[derive(Clone, Default)]
pub struct Options {}

#[derive(Default)]
pub(crate) struct Aws {}

impl Aws {
    pub fn answer(&mut self, _: &Request, _: &Options) -> Reply {
        Reply::no_such_path()
    }
}
