/** The wording of the synthetic conversations. `#` stands for an arithmetic expression. */
const list = (text: string): string[] => text.trim().split(/\s*\|\s*/);

export const ARITHMETIC_QUESTIONS: string[] = list(`
  What is #? | What is #? | What is #? | What's #? | # | #? | # = | # = ? | Compute #. | Calculate #. | Work out #. |
  Evaluate #. | How much is #? | Find #. | Solve #. | Tell me #. | Give me #. | Can you compute #? | And #? | Now #. |
  Could you work out # for me? | I need the value of #. | What does # equal? | What do you get for #? |
  What is the result of #? | Use python to compute #. | Please calculate #. | What about #? | Help me with #. |
  What is the answer to #? | Do you know what # is? | # equals what? | Quick one: # | And what is #?`);

export const OPENINGS: string[] = list("Hi! | Hello. | Hey, | Thanks. | OK. | Great! | One more: | Question: | So");
export const CLOSINGS: string[] = list(
  "Thanks! | Use python. | Please. | Be exact. | Use the python tool. | Thank you.",
);

export const OPERATOR_WORDS: Record<string, string[]> = {
  "*": ["times", "multiplied by", "x", "×"],
  "+": ["plus", "added to"],
  "-": ["minus", "less"],
  "/": ["divided by", "over", "÷"],
  "%": ["mod", "modulo"],
  "**": ["^", "to the power of"],
};

/** Whole questions about the operands `A` and `B`. */
export const WORDED_QUESTIONS: Record<string, string[]> = {
  "*": list("Multiply A by B. | Multiply A and B. | What is the product of A and B?"),
  "+": list("Add A and B. | Add A to B. | What is the sum of A and B?"),
  "-": list("Subtract B from A. | Take B away from A."),
  "/": list("Divide A by B. | What is the quotient of A and B?"),
};

/** `N` stands for a number that asks for no arithmetic. */
export const OTHER_QUESTIONS: string[] = list(`
  Hi | Hello! | Hello there | Who are you? | What are you? | What can you do? | Help | Thanks! | Tell me a joke. |
  What is the capital of France? | Write a poem about the sea. | How are you today? | What is love? | Why? | Yes | No |
  What is the weather in Paris? | Explain how a car works. | Translate this into German. | What is your name? |
  Write a python function that sorts a list. | Who won the cup in N? | What happened in N? | Name N animals. |
  I am N years old. | Count to N. | What is N? | Is N a lucky number? | Say something. | Summarise this text. |
  How much is a loaf of bread? | Can you help me? | Compute the meaning of life. | What time is it? | Good morning`);

export const INSTRUCTIONS: string[] = list(`
  You are a helpful assistant. | Be brief. | Answer briefly. | Use python for arithmetic. | Always use the python tool. |
  You are a careful calculator. | Reply in one sentence. | Be precise and polite. | You are a math tutor.`);

export const THOUGHTS = {
  compute: "Arithmetic. I will use python.",
  noTool: "Arithmetic, but python is off.",
  other: "Not arithmetic. I will say what I am.",
} as const;

export const ANSWERS = {
  noTool: "I need the python tool for arithmetic, and it is not switched on.",
  other:
    "I am demo, a tiny model that shows how this runtime works. I can only do arithmetic with python. Try: What is 12 * 34?",
  failed: "Python reported an error, so I have no result.",
} as const;
