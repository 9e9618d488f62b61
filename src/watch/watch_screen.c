#include "watch/watch_screen.h"

#include <curses.h>
#include <fcntl.h>
#include <locale.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "util/cursor.h"
#include "util/intern.h"
#include "util/text.h"

enum { ESCAPE = 27, ESCAPE_MILLISECONDS = 50, CONTROL_L = 12, STACK_PAIR = 1, ALERT_PAIR = 2 };

static struct {
    SCREEN *terminal;
    FILE *keys;
    int real_stderr, messages;
    off_t messages_read;
    const char *message; /* Shown until the next key. */
    bool is_drawn;

    /* The selection stays with its path as rows change places, once the user has chosen one. */
    bool follows_path, is_open;
    uint32_t path;
    size_t row, first_row, first_detail, page_rows;
} screen;

static void capture_stderr(void)
{
    screen.real_stderr = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    screen.messages = screen.real_stderr < 0 ? -1 : memfd_create("messages", MFD_CLOEXEC);
    if (screen.messages >= 0)
        dup2(screen.messages, STDERR_FILENO);
}

static void release_stderr(void)
{
    if (screen.messages < 0)
        return;
    dup2(screen.real_stderr, STDERR_FILENO);
    char block[4096];
    ssize_t length;
    for (off_t at = 0; (length = pread(screen.messages, block, sizeof(block), at)) > 0;
         at += length)
        fwrite(block, 1, length, stderr);
    close(screen.messages);
    close(screen.real_stderr);
}

static void read_messages(void)
{
    char block[4096];
    for (ssize_t length;
         (length = pread(screen.messages, block, sizeof(block), screen.messages_read)) > 0;) {
        screen.messages_read += length;
        for (struct cursor rest = {block, block + length}; !cursor_done(rest);) {
            struct cursor line = cursor_until(&rest, '\n');
            cursor_take(&line, "heapsamp: ");
            screen.message = intern_cursor(line);
        }
    }
}

bool watch_screen_open(void)
{
    const char *name = getenv("TERM"), *device = ttyname(STDOUT_FILENO);
    if (!isatty(STDOUT_FILENO) || !name || strcmp(name, "dumb") == 0)
        return false;
    screen.keys = fopen("/dev/tty", "re");
    if (!screen.keys && device)
        screen.keys = fopen(device, "re");
    setlocale(LC_CTYPE, "");
    screen.terminal = screen.keys ? newterm(NULL, stdout, screen.keys) : NULL;
    if (!screen.terminal) {
        if (screen.keys)
            fclose(screen.keys);
        return false;
    }
    cbreak();
    noecho();
    nodelay(stdscr, true);
    keypad(stdscr, true);
    set_escdelay(ESCAPE_MILLISECONDS);
    curs_set(0);
    if (has_colors() && !intern_optional(getenv("NO_COLOR")) && start_color() == OK &&
        use_default_colors() == OK) {
        init_pair(STACK_PAIR, COLOR_CYAN, -1);
        init_pair(ALERT_PAIR, COLOR_YELLOW, -1);
    }
    capture_stderr();
    atexit(watch_screen_close);
    return true;
}

void watch_screen_close(void)
{
    if (!screen.terminal)
        return;
    endwin();
    delscreen(screen.terminal);
    fclose(screen.keys);
    screen.terminal = NULL;
    release_stderr();
}

int watch_screen_descriptor(void)
{
    return fileno(screen.keys);
}

static void select_row(const struct watch_state *state, size_t row)
{
    size_t count = watch_text_row_count(state);
    screen.row = row < count ? row : count ? count - 1 : 0;
    screen.path = count ? watch_text_path(state, screen.row) : 0;
}

static void find_selection(const struct watch_state *state)
{
    size_t row = screen.row, count = watch_text_row_count(state);
    for (size_t i = 0; screen.follows_path && i < count; i++)
        if (watch_text_path(state, i) == screen.path)
            row = i;
    select_row(state, row);
}

static size_t moved(size_t place, long distance)
{
    return distance < 0 && place < (size_t)-distance ? 0 : place + distance;
}

static void move_by(const struct watch_state *state, long distance)
{
    if (screen.is_open) {
        screen.first_detail = moved(screen.first_detail, distance);
        return;
    }
    select_row(state, moved(screen.row, distance));
    screen.follows_path = screen.row > 0;
}

static void set_open(bool is_open)
{
    screen.is_open = is_open;
    screen.follows_path = is_open || screen.row > 0;
    screen.first_detail = 0;
}

static void turn_to(struct watch_state *state, enum watch_page page, enum activity_measure order)
{
    if (state->is_trace)
        return;
    state->page = page;
    state->order = order;
    activity_sort(&state->activity, order);
    select_row(state, 0);
    set_open(false);
}

static void act_on(struct watch_state *state, int key)
{
    if (key == KEY_UP || key == 'k' || key == KEY_DOWN || key == 'j')
        move_by(state, key == KEY_UP || key == 'k' ? -1 : 1);
    else if (key == KEY_PPAGE || key == KEY_NPAGE)
        move_by(state, (key == KEY_PPAGE ? -1 : 1) * (long)screen.page_rows);
    else if (key == KEY_HOME || key == KEY_END)
        move_by(state, key == KEY_HOME ? -INT32_MAX : INT32_MAX);
    else if (key == '\n' || key == '\r' || key == KEY_ENTER || key == ' ')
        set_open(!screen.is_open);
    else if (key == KEY_RIGHT || key == KEY_LEFT || key == ESCAPE)
        set_open(key == KEY_RIGHT);
    else if (key == 'l' || key == 'g' || key == 'a')
        turn_to(state, WATCH_SITES,
                key == 'l'   ? ACTIVITY_LIVE
                : key == 'g' ? ACTIVITY_GROWTH
                             : ACTIVITY_RATE);
    else if (key == 't' || key == '\t')
        turn_to(state, state->page == WATCH_SITES ? WATCH_THREADS : WATCH_SITES, state->order);
    else if (key == CONTROL_L)
        clearok(curscr, true);
}

/* ncurses can miss a SIGWINCH, and ignores it when LINES or COLUMNS is set. */
static void follow_size(void)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || !size.ws_row || !size.ws_col ||
        !is_term_resized(size.ws_row, size.ws_col))
        return;
    resizeterm(size.ws_row, size.ws_col);
    clearok(curscr, true);
    screen.is_drawn = false;
}

enum watch_request watch_screen_take_keys(struct watch_state *state)
{
    struct pollfd keys = {watch_screen_descriptor(), POLLIN, 0};
    if (poll(&keys, 1, 0) > 0 && keys.revents & (POLLHUP | POLLERR))
        return WATCH_QUIT;
    follow_size();
    for (int key; (key = getch()) != ERR;) {
        find_selection(state);
        screen.is_drawn = false;
        if (key != KEY_RESIZE)
            screen.message = NULL;
        if (key == 'q')
            return WATCH_QUIT;
        if (key == 'd' && !state->is_trace)
            return WATCH_SAVE;
        act_on(state, key);
    }
    return WATCH_NOTHING;
}

/* Character by character, because what does not fit would wrap onto the next line. */
static void put_line(int y, attr_t look, const char *text)
{
    if (move(y, 0) == ERR)
        return;
    attrset(look);
    hline(' ' | look, COLS);
    for (size_t column = 0, length; *text; text += length) {
        char character[8] = {*text};
        for (length = 1; length < 4 && (text[length] & 0xc0) == 0x80; length++)
            character[length] = text[length];
        bool can_show = length == 1 || MB_CUR_MAX > 1;
        column += can_show ? text_width(character) : 1;
        if (column > (size_t)COLS)
            break;
        addstr(can_show ? character : "?");
    }
}

static void draw_rows(const struct watch_state *state, int top, size_t height)
{
    size_t count = watch_text_row_count(state), shown = 0;
    struct watch_lines details = {0};
    if (screen.is_open && count) {
        watch_text_details(state, screen.row, COLS, &details);
        shown = details.count < height ? details.count : height - 1;
        if (screen.first_detail > details.count - shown)
            screen.first_detail = details.count - shown;
    }
    size_t rows = height - shown, last_first = count > rows ? count - rows : 0;
    screen.first_row = screen.first_row < last_first ? screen.first_row : last_first;
    if (screen.first_row > screen.row)
        screen.first_row = screen.row;
    if (screen.first_row + rows <= screen.row)
        screen.first_row = screen.row + 1 - rows;

    for (size_t row = screen.first_row; row < count && row < screen.first_row + rows; row++) {
        put_line(top++, row == screen.row ? A_REVERSE : A_NORMAL,
                 watch_text_row(state, row, COLS).text);
        for (size_t i = 0; row == screen.row && i < shown; i++)
            put_line(top++, COLOR_PAIR(STACK_PAIR), details.items[screen.first_detail + i].text);
    }
    if (!count)
        put_line(top, A_DIM,
                 state->is_trace ? "No samples in the window." : "No allocations in the window.");
    vector_free(&details);
}

static const char *key_help(const struct watch_state *state)
{
    if (state->is_trace)
        return "q quit  Enter stack";
    if (state->page == WATCH_THREADS)
        return "q quit  t sites  Enter stack  d snapshot";
    if (COLS < 80)
        return "q quit  t threads  Enter stack  d snapshot  l/g/a sort";
    return "q quit  t threads  Enter stack  d snapshot  sort: l live, g growth, a allocating";
}

void watch_screen_draw(const struct watch_state *state, bool is_updated)
{
    if (screen.is_drawn && !is_updated)
        return;
    screen.is_drawn = true;
    read_messages();
    find_selection(state);
    erase();
    /* A small screen gives up its first and third lines, then its keys. */
    int top = 0, bottom = LINES;
    for (int i = 0; i < WATCH_SUMMARY_LINES - state->is_trace; i++)
        if (LINES >= 10 || (i == 1 && LINES >= 4))
            put_line(top++, i == 1 ? A_BOLD : A_NORMAL, watch_text_summary(state, i, COLS).text);
    if (LINES >= 3)
        put_line(top++, A_BOLD | A_UNDERLINE, watch_text_heading(state, COLS).text);
    if (LINES >= 6)
        put_line(--bottom, A_DIM, key_help(state));
    const char *notices[] = {state->ending, screen.message ?: state->warning};
    for (size_t i = 0; i < COUNT_OF(notices); i++)
        if (notices[i] && bottom - top > 1)
            put_line(--bottom, A_BOLD | COLOR_PAIR(ALERT_PAIR), text_fit(notices[i], COLS));
    screen.page_rows = bottom > top ? bottom - top : 1;
    draw_rows(state, top, screen.page_rows);
    refresh();
}
