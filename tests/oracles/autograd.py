"""One SGD step of each architecture and loss, by autograd, straight from the definitions."""

import torch
from torch.nn.functional import logsigmoid

from gramloom.schemas.tables import FIRST_WORD


def autograd_step(inputs, outputs, rows, objective, loss_name, rate, noise_weight=1.0):
    """`rows` are (document, centre, context, negatives). Returns the loss and both new matrices."""
    inputs, outputs = (
        torch.tensor(m, dtype=torch.float64, requires_grad=True) for m in (inputs, outputs)
    )
    offsets, nodes = objective.paths
    loss = 0 * (inputs.sum() + outputs.sum())
    for document, center, context, negatives in rows:
        sources = context * objective.words + [objective.word_rows + document] * objective.documents
        if not sources:
            continue
        hidden = inputs[sources]
        if objective.pooled:  # The mean's value with the sum's gradient, as in word2vec.
            summed = hidden.sum(0, keepdim=True)
            hidden = summed + (hidden.mean(0) - summed).detach()
        scores = hidden @ outputs.T
        if loss_name == "softmax":
            loss = loss - scores[:, FIRST_WORD:].log_softmax(1)[:, center - FIRST_WORD].sum()
        elif loss_name == "hierarchical":
            path = torch.tensor(nodes[offsets[center] : offsets[center + 1]].tolist())
            loss = loss - logsigmoid(path.sign() * scores[:, path.abs()]).sum()
        else:
            loss = loss - logsigmoid(scores[:, center]).sum()
            loss = loss - noise_weight * logsigmoid(-scores[:, negatives]).sum()
    loss.backward()
    return loss.item(), *((m - rate * m.grad).detach().numpy() for m in (inputs, outputs))
