//! A sentence model of the BERT family, as an ONNX file and a `tokenizer.json`, run by rten. Its methods block.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use rten::{ModelOptions, NodeId, RunOptions, ThreadPool};
use rten_tensor::NdTensor;
use rten_tensor::prelude::*;
use rten_text::models::{Model as _, WordPiece};
use rten_text::normalizers::{self, BertOptions, Normalizer};
use rten_text::pre_tokenizers::{self, PreTokenizer};
use serde::Deserialize;

use crate::text::forms::plain;
use crate::text::{json, terms};

pub const TOKENIZER: &str = "tokenizer.json";
pub const POOLING: &str = "1_Pooling/config.json";
/// By preference.
pub const WEIGHTS: [&str; 4] = ["onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx"];
/// What MiniLM was trained on. It also bounds one run, which cannot be interrupted.
const MAX_TOKENS: usize = 128;

type Fault = Box<dyn std::error::Error>;

/// rten-text's whole tokenizer cannot be shared between threads, and its parts can.
pub struct Model {
    graph: rten::Model,
    normalizer: normalizers::Bert,
    pieces: WordPiece,
    /// Its vector is that of the first token, and not the mean of all.
    takes_first: bool,
    /// rten runs only on a pool. Each of these has one thread, which works while its borrower waits.
    threads: Mutex<Vec<Arc<ThreadPool>>>,
}

#[derive(Deserialize)]
struct Tokenizer {
    normalizer: Casing,
    model: Pieces,
}

#[derive(Deserialize)]
struct Casing {
    lowercase: bool,
    strip_accents: Option<bool>,
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Pieces {
    WordPiece { vocab: HashMap<String, u32> },
}

#[derive(Deserialize)]
struct Pooling {
    pooling_mode_cls_token: bool,
}

impl Model {
    /// The error is a sentence about the folder's files.
    pub fn load(folder: &Path) -> Result<Self, String> {
        let weights = WEIGHTS.into_iter().find(|name| folder.join(name).is_file());
        let weights = weights.ok_or("it has no `model.onnx`, at its top or in `onnx/`")?;
        let tokenizer = std::fs::read(folder.join(TOKENIZER)).map_err(|cause| format!("`{TOKENIZER}`: {cause}"))?;
        let Tokenizer { normalizer: Casing { lowercase, strip_accents }, model: Pieces::WordPiece { vocab } } =
            json::parse(&tokenizer).map_err(|fault| format!("`{TOKENIZER}` is not BERT's WordPiece ({fault})"))?;
        let pooling = std::fs::read(folder.join(POOLING)).ok().map(|bytes| json::parse::<Pooling>(&bytes));
        let pooling = pooling.transpose().map_err(|fault| format!("`{POOLING}`: {fault}"))?;
        let graph = ModelOptions::with_all_ops().prepack_weights(true).load_file(folder.join(weights));
        let strip_accents = strip_accents.unwrap_or(lowercase);
        let model = Self {
            graph: graph.map_err(|cause| format!("`{weights}`: {cause}"))?,
            normalizer: normalizers::Bert::new(BertOptions { lowercase, strip_accents }),
            pieces: WordPiece::from_vocab(vocab, Default::default()),
            takes_first: pooling.is_some_and(|pooling| pooling.pooling_mode_cls_token),
            threads: Mutex::default(),
        };
        model.embed("", "a").map_err(|cause| format!("`{weights}` does not embed text: {cause}"))?;
        Ok(model)
    }

    pub fn embed(&self, prefix: &str, text: &str) -> Result<Vec<f32>, Fault> {
        let tokens = self.tokens(&format!("{prefix} {}", spoken(text)))?;
        let shape = [1, tokens.len()];
        let input = |&id: &NodeId| {
            let values = match self.graph.node_info(id).and_then(|node| node.name()) {
                Some("attention_mask") => vec![1; tokens.len()],
                Some("token_type_ids") => vec![0; tokens.len()],
                _ => tokens.clone(),
            };
            (id, NdTensor::from_data(shape, values).into())
        };
        let inputs = self.graph.input_ids().iter().map(input).collect();
        let output = *self.graph.output_ids().first().ok_or("it has no output")?;

        let idle = || self.threads.lock().expect("no holder panics");
        let thread = idle().pop().unwrap_or_else(|| Arc::new(ThreadPool::with_num_threads(1)));
        let ran =
            self.graph.run_n(inputs, [output], Some(RunOptions::default().with_thread_pool(Some(thread.clone()))));
        idle().push(thread);

        let [states] = ran?;
        let states = NdTensor::<f32, 3>::try_from(states)?;
        let pooled = if self.takes_first { 1 } else { states.size(1) };
        Ok((0..states.size(2)).map(|at| (0..pooled).map(|token| states[[0, token, at]]).sum()).collect())
    }

    fn tokens(&self, text: &str) -> Result<Vec<i32>, Fault> {
        let mark = |name| self.pieces.get_token_id(name).ok_or_else(|| format!("its vocabulary lacks {name}"));
        let (text, mut tokens) = (self.normalizer.normalize(text)?.0, vec![mark("[CLS]")?]);
        for word in pre_tokenizers::Bert::new().pre_tokenize(&text)? {
            if tokens.len() < MAX_TOKENS {
                self.pieces.encode_with_offsets(word, &mut |_, token| tokens.push(token))?;
            }
        }
        tokens.truncate(MAX_TOKENS - 1);
        tokens.push(mark("[SEP]")?);
        Ok(tokens.into_iter().map(|token| token as i32).collect())
    }
}

/// The words alone, with identifiers split. These models have read prose, and would spend most of their few tokens on
/// brackets and on pieces of names.
fn spoken(text: &str) -> String {
    let (text, mut spoken) = (plain(text), String::new());
    for part in terms::words(&text).flat_map(|(_, word)| terms::parts(word)).take(MAX_TOKENS) {
        for character in part.chars() {
            spoken.push(character);
            // BERT takes each Chinese character for a word.
            spoken.extend(matches!(character, '\u{3400}'..='\u{9fff}').then_some(' '));
        }
        spoken.push(' ');
    }
    spoken
}
