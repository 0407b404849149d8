# Fish completion for nogpu.
function __nogpu_complete
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l word (commandline --current-token --cut-at-cursor)
    set -l nogpu (string replace --regex -- '^~/' "$HOME/" $words[1])
    set -l answer ($nogpu __complete $words[2..] "$word" 2>/dev/null)
    switch "$answer[1]"
        case :files
            # Fish offers files to a command that has no completions.
            complete --do-complete "__nogpu_files $word"
        case :commands
            complete --do-complete "__nogpu_files $word"
            test -n "$word"; and complete --do-complete "$word"
        case '*'
            string join -- \n $answer
    end
end
complete --command nogpu --no-files --arguments '(__nogpu_complete)'
