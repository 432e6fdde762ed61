//! tonic's prost codec, with two differences. An undecodable message is `INVALID_ARGUMENT`: tonic says
//! `INTERNAL`, which would have a caller repeat a request that can never work. And a message's parts are
//! counted before it is decoded.

use prost::{Message, Name, bytes::Buf};
use tonic::{
    Status,
    codec::{self, DecodeBuf},
};
use tonic_prost::{ProstCodec, ProstDecoder, ProstEncoder};

use crate::parts;

#[derive(Default)]
pub struct Codec<T, U>(ProstCodec<T, U>);

pub struct Decoder<U>(ProstDecoder<U>);

impl<T: Message + Send + 'static, U: Name + Default + Send + 'static> codec::Codec for Codec<T, U> {
    type Encode = T;
    type Decode = U;
    type Encoder = ProstEncoder<T>;
    type Decoder = Decoder<U>;

    fn encoder(&mut self) -> Self::Encoder {
        self.0.encoder()
    }

    fn decoder(&mut self) -> Self::Decoder {
        Decoder(self.0.decoder())
    }
}

impl<U: Name + Default> codec::Decoder for Decoder<U> {
    type Item = U;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<U>, Status> {
        // tonic holds the whole message in one chunk.
        parts::check(&U::full_name(), buffer.chunk())?;
        self.0.decode(buffer).map_err(|status| {
            // prost lists every level on the way down to the error. The levels inside a Struct tell the user nothing.
            let struct_levels = ["Struct.", "Value.", "ListValue."];
            let parts =
                status.message().split(": ").filter(|part| !struct_levels.iter().any(|level| part.starts_with(level)));
            Status::invalid_argument(parts.collect::<Vec<_>>().join(": "))
        })
    }
}
