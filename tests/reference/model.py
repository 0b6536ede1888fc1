"""The reference implementation, straight from the equations. It shares no code with `qa`.

Float32, packed RNNs, the character CNN on every token, and the full B × N × N × H self-attention. The tests
hold the product to its outputs and gradients, and the benchmarks to its speed.
"""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

NULL = 1


def masked_softmax(scores, mask, dim):
    return scores.masked_fill(~mask, -1e30).softmax(dim)


class RNN(nn.Module):
    def __init__(self, config, input_size):
        super().__init__()
        kind = nn.LSTM if config.rnn == "lstm" else nn.GRU
        self.cell = kind(input_size, config.hidden_size, batch_first=True, bidirectional=True)
        self.dropout = nn.Dropout(config.layer_dropout)

    def forward(self, x, mask, initial=None):
        if initial is not None:
            initial = torch.stack(initial.chunk(2, dim=1))
            if isinstance(self.cell, nn.LSTM):
                initial = initial, torch.zeros_like(initial)
        packed = pack_padded_sequence(x, mask.sum(1).cpu(), batch_first=True, enforce_sorted=False)
        states, _ = pad_packed_sequence(self.cell(packed, initial)[0], batch_first=True, total_length=x.size(1))
        return self.dropout(states)


class Characters(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.stacked = config.stacked
        self.table = nn.Embedding(256, config.size, padding_idx=0)
        self.convolutions = nn.ModuleList()
        size = config.size
        for width, filters in zip(config.widths, config.filters, strict=True):
            self.convolutions.append(nn.Conv1d(size, filters, width))
            size = filters if config.stacked else size

    def forward(self, characters):
        words = characters.flatten(0, 1)
        x = self.table(words).transpose(1, 2)
        if self.stacked:
            for convolution in self.convolutions:
                x = F.relu(convolution(x))
            maps = [x]
        else:
            maps = [F.relu(convolution(x)) for convolution in self.convolutions]
        pooled = [m.masked_fill(words[:, None, : m.size(2)] == 0, 0).max(2).values for m in maps]
        return torch.cat(pooled, 1).unflatten(0, characters.shape[:2])


class ReferenceModel(nn.Module):
    def __init__(self, config, vectors, spellings, traits):
        super().__init__()
        self.config = config
        H = config.hidden_size
        self.register_buffer("vectors", torch.as_tensor(vectors), persistent=False)
        self.register_buffer("spellings", torch.as_tensor(spellings).long(), persistent=False)
        self.dropout = nn.Dropout(config.layer_dropout)

        self.register_buffer("traits", torch.as_tensor(traits).long(), persistent=False)

        E = vectors.shape[1]
        if config.tuned_words:
            self.offsets = nn.Parameter(torch.zeros(config.tuned_words, E))
        if config.char_cnn:
            self.characters = Characters(config.char_cnn)
            E += config.char_cnn.filters[-1] if config.char_cnn.stacked else sum(config.char_cnn.filters)
        if config.highway_layers:
            self.projection = nn.Linear(E, H, bias=False)
            self.gates = nn.ModuleList(nn.Linear(H, H) for _ in range(config.highway_layers))
            self.transforms = nn.ModuleList(nn.Linear(H, H) for _ in range(config.highway_layers))
            E = H
        if config.aligned_question:
            self.aligner = nn.Linear(E, H)
        self.encoder = RNN(config, E * (2 if config.aligned_question else 1) + (6 if config.word_features else 0))

        G = 4 * H
        if config.attention != "dot":
            self.w_c, self.w_q, self.w_cq = (nn.Parameter(0.1 * torch.randn(2 * H)) for _ in range(3))
            G = 8 * H
        if config.pointnet or config.pointnet_priming:
            self.point1, self.point2 = nn.Linear(E, 2 * H), nn.Linear(2 * H, 4 * H)
        if config.pointnet_priming:
            self.prime = nn.Linear(4 * H, 2 * H)
        if config.pointnet:
            self.local1, self.local2 = (nn.Conv1d(E, 2 * H, 5, padding=2), nn.Conv1d(2 * H, 4 * H, 3, padding=1))
            self.point_out = nn.Linear(4 * H, 2 * H, bias=False)
            G += 2 * H
        X = G
        if config.self_attention:
            self.matcher = RNN(config, G)
            self.W, self.W_prime = nn.Linear(2 * H, H, bias=False), nn.Linear(2 * H, H, bias=False)
            self.w = nn.Parameter(0.1 * torch.randn(H))
            X = 4 * H
        if config.residual_attention:
            self.squeeze, self.residual_rnn = nn.Linear(X, 2 * H), RNN(config, 2 * H)
            self.key, self.merge = nn.Linear(2 * H, H, bias=False), nn.Linear(6 * H, 2 * H)
            X = 2 * H

        if config.modeling_layers:
            M = 2 * H
            self.modeling = nn.ModuleList(RNN(config, M if n else X) for n in range(config.modeling_layers))
            self.start_g, self.end_g = nn.Linear(G, 1, bias=False), nn.Linear(G, 1, bias=False)
        else:
            M = H
            self.blend = nn.Linear(X, H)
        self.start_m = nn.Linear(M, 1, bias=False)
        M1 = M
        if config.modeling_layers or config.answer_pointer:
            self.end_rnn = RNN(config, 3 * M if config.answer_pointer else M)
            M = 2 * H
        self.end_m = nn.Linear(M, 1, bias=False)
        if config.no_answer_head:
            self.null1, self.null2 = nn.Linear(M1 + M, H), nn.Linear(H, 2, bias=False)

    def embed(self, words, word_dropout):
        x = F.embedding(words, self.vectors)
        if self.config.tuned_words:
            ranks = torch.arange(1, self.config.tuned_words + 1, device=words.device)
            x = x + (self.traits[words, 2].unsqueeze(2) == ranks).float() @ self.offsets
        if self.training and word_dropout:
            kept = torch.rand(len(words), len(self.vectors), device=words.device).gather(1, words) >= word_dropout
            x = x * kept.unsqueeze(2) / (1 - word_dropout)
        if self.config.char_cnn:
            x = torch.cat([x, self.characters(self.spellings[words])], 2)
        x = self.dropout(x)
        if self.config.highway_layers:
            x = self.projection(x)
            for gate, transform in zip(self.gates, self.transforms, strict=True):
                g = torch.sigmoid(gate(x))
                x = g * F.relu(transform(x)) + (1 - g) * x
        return x

    def match(self, x, words, cases, y, others):
        parts = [x]
        if self.config.aligned_question:
            scores = F.relu(self.aligner(x)) @ F.relu(self.aligner(y)).transpose(1, 2)
            parts.append(masked_softmax(scores, (others != 0).unsqueeze(1), 2) @ y)
        if self.config.word_features:
            forms = [(words, others), *((self.traits[words, k], self.traits[others, k]) for k in (0, 1))]
            found = [((a.unsqueeze(2) == b.unsqueeze(1)) & (others != 0).unsqueeze(1)).any(2) for a, b in forms]
            count = (words.unsqueeze(2) == words.unsqueeze(1)).sum(2).log()
            parts.append(torch.stack([*found, count, cases == 1, cases == 2], 2) * (words != 0).unsqueeze(2))
        return torch.cat(parts, 2) if len(parts) > 1 else x

    def attend(self, c, q, c_mask, q_mask):
        if self.config.attention == "dot":
            a = masked_softmax(c @ q.transpose(1, 2), q_mask.unsqueeze(1), 2) @ q
            return torch.cat([c, a], 2)
        dc, dq = self.dropout(c), self.dropout(q)
        S = (dc @ self.w_c).unsqueeze(2) + (dq @ self.w_q).unsqueeze(1) + (dc * self.w_cq) @ dq.transpose(1, 2)
        R = masked_softmax(S, q_mask.unsqueeze(1), 2)
        a = R @ q
        if self.config.attention == "qanet":
            C = masked_softmax(S, c_mask.unsqueeze(2), 1)
            b = R @ C.transpose(1, 2) @ c
        else:
            best = S.masked_fill(~q_mask.unsqueeze(1), -1e30).max(2).values
            b = masked_softmax(best, c_mask, 1).unsqueeze(1) @ c
        return torch.cat([c, a, c * a, c * b], 2)

    def forward(self, passage, question, cases=(None, None)):
        """Word ids padded with 0 → log-probabilities [B, N] of the start, and of the end."""
        config = self.config
        c_mask, q_mask = passage != 0, question != 0
        c_words, q_words = self.embed(passage, config.word_dropout), self.embed(question, 0)

        initial = None
        if config.pointnet or config.pointnet_priming:
            points = self.point2(F.relu(self.point1(q_words)))
            q_vector = points.masked_fill(~q_mask.unsqueeze(2), -1e30).max(1).values
        if config.pointnet_priming:
            initial = torch.tanh(self.prime(q_vector))

        c = self.encoder(self.match(c_words, passage, cases[0], q_words, question), c_mask)
        q = self.encoder(self.match(q_words, question, cases[1], c_words, passage), q_mask, initial)
        G = self.attend(c, q, c_mask, q_mask)
        if config.pointnet:
            local = F.relu(self.local1((c_words * c_mask.unsqueeze(2)).transpose(1, 2)))
            local = self.local2(local * c_mask.unsqueeze(1)).transpose(1, 2)
            G = torch.cat([G, self.point_out(local * q_vector.unsqueeze(1))], 2)

        M = G
        if config.self_attention:
            v = self.matcher(G, c_mask)
            s = torch.tanh(self.W(v).unsqueeze(1) + self.W_prime(v).unsqueeze(2)) @ self.w
            M = torch.cat([v, masked_softmax(s, c_mask.unsqueeze(1), 2) @ v], 2)
        if config.residual_attention:
            x = F.relu(self.squeeze(M))
            v = self.residual_rnn(x, c_mask)
            s = self.key(v) @ self.key(v).transpose(1, 2) / config.hidden_size**0.5
            a = (
                masked_softmax(
                    s.masked_fill(torch.eye(s.size(1), device=s.device).bool(), -1e20), c_mask.unsqueeze(1), 2
                )
                @ v
            )
            M = x + F.relu(self.merge(torch.cat([v, a, v * a], 2)))

        if config.modeling_layers:
            for number, layer in enumerate(self.modeling):
                M = layer(M, c_mask, initial if number == 0 else None)
            start, end = self.start_g(G), self.end_g(G)
        else:
            M = F.relu(self.blend(M))
            start = end = 0
        start = (start + self.start_m(M)).squeeze(2).masked_fill(~c_mask, -1e30).log_softmax(1)

        M1 = M
        if config.answer_pointer:
            m = (start.exp().unsqueeze(2) * M).sum(1, keepdim=True).expand_as(M)
            M = torch.cat([M, m, M * m], 2)
        if config.modeling_layers or config.answer_pointer:
            M = self.end_rnn(M, c_mask)
        end = (end + self.end_m(M)).squeeze(2).masked_fill(~c_mask, -1e30).log_softmax(1)
        if config.no_answer_head:
            expected = [(p[:, 1:].softmax(1).unsqueeze(2) * m[:, 1:]).sum(1) for p, m in ((start, M1), (end, M))]
            z = self.null2(F.relu(self.null1(torch.cat(expected, 1))))
            null = torch.arange(start.size(1), device=start.device) == 0
            start, end = (start + z[:, :1] * null).log_softmax(1), (end + z[:, 1:] * null).log_softmax(1)
        return start, end


def collate(tokens, examples, null_token, device="cpu"):
    """Passages, questions, starts and ends, padded to the longest."""

    def pad(part, lead):
        runs = zip(examples[part].tolist(), examples[f"{part}_length"].tolist(), strict=True)
        rows = [torch.tensor(lead + tokens[first : first + length].tolist()) for first, length in runs]
        return nn.utils.rnn.pad_sequence(rows, batch_first=True)

    answers = [torch.tensor(examples[part].tolist()) + null_token for part in ("start", "end")]
    return [part.to(device) for part in (pad("passage", [NULL] * null_token), pad("question", []), *answers)]


def collate_cases(corpus, examples, config, device="cpu"):
    if not config.word_features:
        return None, None
    passages, questions, _, _ = collate(corpus.cases, examples, config.null_token, device)
    passages[:, : config.null_token] = 0
    return passages, questions


def compute_loss(model, passage, question, starts, ends, **options):
    start, end = model(passage, question, **options)
    return F.nll_loss(start, starts) + F.nll_loss(end, ends)


def find_best_spans(start, end, max_tokens, null_token):
    """First and last token of the likeliest span, from the N × N table. (0, 0) with a null token is no answer."""
    joint = start.exp().unsqueeze(2) * end.exp().unsqueeze(1)
    null = joint[:, 0, 0].clone()
    joint = joint.triu().tril(max_tokens - 1)
    if null_token:
        joint[:, 0] = 0
        joint[:, 0, 0] = null
    best = joint.flatten(1).argmax(1)
    return best // joint.size(1), best % joint.size(1)


class ReferenceTrainer:
    """It has no Muon, and runs Adam in its place, which is cheaper."""

    def __init__(self, model, recipe, corpus):
        self.model, self.recipe, self.corpus, self.steps = model, recipe, corpus, 0
        if kind := {"adadelta": torch.optim.Adadelta, "rmsprop": torch.optim.RMSprop}.get(recipe.optimizer):
            self.optimizer = kind(model.parameters(), recipe.learning_rate)
        else:
            self.optimizer = torch.optim.Adam(model.parameters(), recipe.learning_rate, (0.9, recipe.beta2))
        self.average = {name: p.detach().clone() for name, p in model.named_parameters()}

    def step(self, examples):
        config, device = self.model.config, self.model.vectors.device
        batch = collate(self.corpus.tokens, examples, config.null_token, device)
        self.optimizer.zero_grad()
        loss = compute_loss(self.model, *batch, cases=collate_cases(self.corpus, examples, config, device))
        loss.backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), self.recipe.clip_norm)
        self.optimizer.step()
        self.steps += 1
        if self.recipe.ema:
            decay = min(self.recipe.ema, (1 + self.steps) / (10 + self.steps))
            for name, p in self.model.named_parameters():
                self.average[name] = decay * self.average[name] + (1 - decay) * p.detach()
        return loss.item()
