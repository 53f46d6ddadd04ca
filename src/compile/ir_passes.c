/* The passes over the kernel IR. ir.h says what each does. */
#include "compile/ir.h"

#include "base/shape.h"

#include <string.h>

/* A copy of a short body saves a few cycles a turn, and takes some tens to fetch. */
enum { TURNS_THAT_PAY_FOR_A_COPY = 16, MOST_COPIES = 9 };

/* Appends what stands for the loop to `out`. */
typedef void loop_rewriter(tw_ir_function *f, tw_statement *loop, tw_statements *out);

static void keep(tw_ir_function *f, tw_statements *list, tw_statement *statement)
{
    *TW_PUSH(f->arena, list->items, list->count) = statement;
}

/* Inner loops come first. */
static void rewrite_loops(tw_ir_function *f, tw_statements *list, loop_rewriter *rewrite)
{
    tw_statements out = {0};
    for (int i = 0; i < list->count; i++) {
        tw_statement *s = list->items[i];
        rewrite_loops(f, &s->body, rewrite);
        rewrite_loops(f, &s->otherwise, rewrite);
        if (s->kind == TW_STATEMENT_LOOP)
            rewrite(f, s, &out);
        else
            keep(f, &out, s);
    }
    *list = out;
}

void tw_ir_share(tw_ir_function *f)
{
    if (f->cores == 1)
        return;
    tw_statements body = {0};
    const tw_expr *share =
        TW_IR_CALL(f, "!tw_share_steps", tw_ir_name(f, "&first"), tw_ir_name(f, "&last"),
                   tw_ir_number(f, f->steps_in_unit), tw_ir_number(f, f->cores));
    tw_statement *idle = tw_ir_append(f, &body, (tw_statement){TW_STATEMENT_IF, .value = share});
    /* The schedule may have started to spread a table. */
    tw_ir_append(f, &idle->body,
                 (tw_statement){TW_STATEMENT_LINE, .text = "tw_wait(TW_L2_TO_LRM, 0);"});
    tw_ir_append(f, &idle->body, (tw_statement){TW_STATEMENT_LINE, .text = "return;"});
    for (int i = 0; i < f->body.count; i++)
        keep(f, &body, f->body.items[i]);
    f->body = body;
}

/* Sets `last_use` of the variables in it to `place`. Returns the registers of those from outside
 * the loop that had another. */
static int note_expression(const tw_expr *e, int place)
{
    tw_variable *v = e->variable;
    int held = v && !v->varies && v->last_use < 0 ? v->registers : 0;
    if (v)
        v->last_use = place;
    for (int i = 0; i < e->count; i++)
        held += note_expression(e->operands[i], place);
    return held;
}

static int note_statement(const tw_statement *s, int place)
{
    int held = s->value ? note_expression(s->value, place) : 0;
    for (int i = 0; i < s->body.count; i++)
        held += note_statement(s->body.items[i], place);
    return held;
}

static void mark_as_varying(const tw_statement *s, bool varies)
{
    if (s->variable)
        s->variable->varies = varies;
    for (int i = 0; i < s->body.count; i++)
        mark_as_varying(s->body.items[i], varies);
}

static bool is_hoisted(const tw_statement *s)
{
    return s->variable && !s->variable->varies;
}

/* The most registers that a turn has in use. A result may take those of a dying operand. */
static int registers_in_use(tw_ir_function *f, const tw_statement *loop)
{
    const tw_statements *body = &loop->body;
    int *dying = TW_NEW(f->arena, int, body->count), live = 0, most = 0, held = 0;
    for (int i = 0; i < body->count; i++)
        note_statement(body->items[i], -1);
    for (int i = 0; i < body->count; i++)
        held += is_hoisted(body->items[i]) ? 0 : note_statement(body->items[i], i);
    for (int i = 0; i < body->count; i++) {
        const tw_statement *s = body->items[i];
        live -= dying[i];
        if (s->kind != TW_STATEMENT_DEFINE || is_hoisted(s) || s->variable->last_use < i)
            continue;
        live += s->variable->registers;
        dying[s->variable->last_use] += s->variable->registers;
        most = (int)tw_max(most, live);
        held += loop->overlaps && s->motion == TW_IS_PRODUCTS ? s->variable->registers : 0;
    }
    return held + most;
}

static void move_statement(tw_statements *list, int from, int to)
{
    tw_statement *moved = list->items[from];
    for (int direction = to > from ? 1 : -1; from != to; from += direction)
        list->items[from] = list->items[from + direction];
    list->items[to] = moved;
}

static void prefetch(tw_ir_function *f, tw_statement *loop, tw_statements *out)
{
    mark_as_varying(loop, true);
    for (int i = 0, top = 0; loop->registers && i < loop->body.count; i++) {
        if (loop->body.items[i]->motion != TW_IS_STREAMED)
            continue;
        move_statement(&loop->body, i, top);
        /* Behind the next turn's products, it would hold up the very work that should overlap. */
        if (loop->overlaps || registers_in_use(f, loop) <= loop->registers)
            top++;
        else
            move_statement(&loop->body, top, i);
    }
    mark_as_varying(loop, false);
    keep(f, out, loop);
}

void tw_ir_prefetch(tw_ir_function *f)
{
    rewrite_loops(f, &f->body, prefetch);
}

static bool varies(const tw_expr *e)
{
    for (int i = 0; i < e->count; i++)
        if (varies(e->operands[i]))
            return true;
    return e->variable && e->variable->varies;
}

static void hoist(tw_ir_function *f, tw_statement *loop, tw_statements *out)
{
    mark_as_varying(loop, true);
    for (int i = 0; loop->registers && i < loop->body.count; i++) {
        const tw_statement *s = loop->body.items[i];
        if ((s->motion != TW_IS_PURE && s->motion != TW_IS_STREAMED) || varies(s->value))
            continue;
        s->variable->varies = false;
        s->variable->varies = registers_in_use(f, loop) > loop->registers;
    }
    tw_statements body = {0};
    for (int i = 0; i < loop->body.count; i++)
        keep(f, is_hoisted(loop->body.items[i]) ? out : &body, loop->body.items[i]);
    loop->body = body;
    mark_as_varying(loop, false);
    keep(f, out, loop);
}

void tw_ir_hoist(tw_ir_function *f)
{
    rewrite_loops(f, &f->body, hoist);
}

static const tw_expr *at_turn(tw_ir_function *f, const tw_statement *loop, const tw_expr *e,
                              const tw_expr *counter)
{
    loop->variable->replacement = counter;
    e = tw_ir_replace(f, e);
    loop->variable->replacement = NULL;
    return e;
}

/* The body without its products, under new names. It has no loops. */
static void append_last_turn(tw_ir_function *f, const tw_statement *loop, const tw_expr *counter,
                             tw_statements *out)
{
    for (int i = 0; i < loop->body.count; i++) {
        const tw_statement *s = loop->body.items[i];
        if (s->motion == TW_IS_PRODUCTS)
            continue;
        tw_statement *copy = tw_ir_append(f, out, *s);
        copy->value = at_turn(f, loop, s->value, counter);
        if (s->variable) {
            s->variable->replacement = tw_ir_vector(f, "last", s->variable->registers);
            copy->variable = s->variable->replacement->variable;
        }
    }
    for (int i = 0; i < loop->body.count; i++)
        if (loop->body.items[i]->variable)
            loop->body.items[i]->variable->replacement = NULL;
}

static void pipeline(tw_ir_function *f, tw_statement *loop, tw_statements *out)
{
    tw_statement *products = NULL;
    for (int i = 0; loop->overlaps && i < loop->body.count; i++)
        products = loop->body.items[i]->motion == TW_IS_PRODUCTS ? loop->body.items[i] : products;
    if (!products) {
        keep(f, out, loop);
        return;
    }
    tw_variable *sums = products->variable;
    tw_ir_append(f, out, *products)->value = at_turn(f, loop, products->value, loop->start);
    keep(f, out, loop);
    loop->value = tw_ir_add(f, loop->value, NULL, -loop->step);
    append_last_turn(f, loop, loop->value, out);

    const tw_expr *next = tw_ir_vector(f, "next_sums", sums->registers);
    products->variable = next->variable;
    products->value = at_turn(f, loop, products->value,
                              tw_ir_add(f, tw_ir_read(f, loop->variable), NULL, loop->step));
    tw_ir_append(f, &loop->body,
                 (tw_statement){TW_STATEMENT_ASSIGN, .variable = sums, .value = next});
    loop->copies = 2; /* in which the two sets of sums swap roles, and are never copied */
}

void tw_ir_pipeline(tw_ir_function *f)
{
    rewrite_loops(f, &f->body, pipeline);
}

static void replace_in(tw_ir_function *f, const tw_statements *list)
{
    for (int i = 0; i < list->count; i++) {
        tw_statement *s = list->items[i];
        s->value = s->value ? tw_ir_replace(f, s->value) : NULL;
        replace_in(f, &s->body);
        replace_in(f, &s->otherwise);
    }
}

static void unroll(tw_ir_function *f, tw_statement *loop, tw_statements *out)
{
    if (tw_ir_is_number(loop->start) && tw_ir_is_number(loop->value) &&
        loop->start->number + loop->step == loop->value->number) {
        loop->variable->replacement = loop->start;
        replace_in(f, &loop->body);
        loop->variable->replacement = NULL;
        for (int i = 0; i < loop->body.count; i++)
            keep(f, out, loop->body.items[i]);
        return;
    }
    if (loop->most_turns) {
        loop->copies = (int)tw_min(MOST_COPIES, loop->turns_in_all / TURNS_THAT_PAY_FOR_A_COPY);
        while (loop->copies > 1 && loop->most_turns % loop->copies)
            loop->copies--;
    }
    keep(f, out, loop);
}

void tw_ir_unroll(tw_ir_function *f)
{
    rewrite_loops(f, &f->body, unroll);
}
